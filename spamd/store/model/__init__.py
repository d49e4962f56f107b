"""One model or personal layer, as it is stored."""
