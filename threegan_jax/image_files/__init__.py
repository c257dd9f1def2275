"""Decoding and encoding of photos, masks and labels, with their metadata."""
