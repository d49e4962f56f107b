"""What happens after the words: rules, floods, the queue and its decisions."""
