"""The operator's tools: status, examples, doubts, erasure, export and import."""
