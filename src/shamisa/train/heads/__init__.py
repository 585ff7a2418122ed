"""Scorers from frozen features, fitted to human ratings or to examples that the engine makes."""
