"""Inference: loads snapshots, and segments and inpaints photos."""
