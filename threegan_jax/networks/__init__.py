"""Flax modules on NHWC arrays. They do not depend on `Scene` or on the stages."""
