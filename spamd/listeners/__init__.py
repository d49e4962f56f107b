"""The spamc and HTTP listeners: thin adapters on the engine."""
