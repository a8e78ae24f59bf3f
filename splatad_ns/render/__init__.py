"""The only place where a frame is composed: layers are drawn over each other, and then passes change the result."""
