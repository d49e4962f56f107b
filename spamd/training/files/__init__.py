"""Users' files, read as a stream of messages."""
