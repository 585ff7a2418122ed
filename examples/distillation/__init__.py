"""One small network that learns a large teacher's view of real photos, and the cost of damage from the engine."""
