"""Unicode text, folded and cut into words."""
