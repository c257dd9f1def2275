"""Frames: the regions of a photo that the networks process."""
