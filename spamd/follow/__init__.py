"""Learning from people who file their mail."""
