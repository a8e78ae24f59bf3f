"""Finds the recording vehicle's own body in a camera's images. Start with `search.py`."""
