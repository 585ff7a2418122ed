"""The one way to run a network over files, and its cache."""
