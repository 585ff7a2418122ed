"""The training loop, with its checkpoints, log and memory. It knows no method."""
