"""The operator's tools: status, examples, erasure, export and import."""
