"""What people look at: self-contained pages, the gallery and heat maps."""
