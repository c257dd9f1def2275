"""Occluder masks, derived from class labels."""
