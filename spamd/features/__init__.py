"""Pure functions from messages to features."""
