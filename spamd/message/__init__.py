"""A message as it is sent, read into a bounded document."""
