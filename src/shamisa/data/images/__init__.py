"""Pictures: their formats and colours, the folders and shards that hold them, resampling and crops."""
