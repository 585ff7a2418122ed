"""Backbones, the encoder, pooling and heads."""
