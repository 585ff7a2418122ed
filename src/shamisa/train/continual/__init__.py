"""Learning from one rated set after another."""
