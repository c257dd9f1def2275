"""Rendering of a frame-resolution fill at the resolution of the photo."""
