"""The operator's tools: status, examples, recounting, export and import."""
