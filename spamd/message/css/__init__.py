"""Which elements a style hides. Loaded only for HTML that may hide something."""
