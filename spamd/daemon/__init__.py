"""The long-running processes: a supervisor and its workers."""
