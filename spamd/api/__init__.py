"""The Python interfaces."""
