"""A label's way: read, find its body, plan, weigh, commit, answer."""
