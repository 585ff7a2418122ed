"""Model files: their format, saving, loading, and the built-in weights."""
