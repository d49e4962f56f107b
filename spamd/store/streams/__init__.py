"""The streams of messages, verdicts, feedback and rejects."""
