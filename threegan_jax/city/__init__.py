"""Removes occluders from the wall textures of 3D city models."""
