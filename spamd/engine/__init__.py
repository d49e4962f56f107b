"""Classify and learn, in batches. Every interface is an adapter on this."""
