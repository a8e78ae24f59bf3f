"""Ground truth for what is rendered: instances, boxes and optical flow, and how well training covered it."""
