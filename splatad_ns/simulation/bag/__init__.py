"""Writes a render as a ROS 2 bag, through the extra named bags. Start with `recorder.py`."""
