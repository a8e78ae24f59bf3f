"""A long drive that was trained in segments, and is rendered as one. Start with `stage.py`."""
