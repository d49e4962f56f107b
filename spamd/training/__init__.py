"""Learning from users' files, and measuring on them."""
