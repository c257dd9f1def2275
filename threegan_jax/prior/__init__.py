"""The repeat prior: shifted copies of the visible wall, and their blend."""
