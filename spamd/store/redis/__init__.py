"""Reaching Redis. Nothing here knows of streams or models."""
