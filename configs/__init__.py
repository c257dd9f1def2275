"""The presets. Each module has a `get_config()`."""
