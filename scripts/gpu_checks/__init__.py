"""The parts of scripts/gpu_check.py. Only `cases` needs more than the standard library and pytest."""
