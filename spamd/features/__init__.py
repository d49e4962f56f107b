"""A document, cut into features."""
