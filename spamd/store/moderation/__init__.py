"""The queue, the rules, the decisions and the tokens, as they are stored."""
