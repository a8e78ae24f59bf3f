"""Terrain around a trained drive: `survey` what the log saw, find the `placement`, refine it by `alignment`, `match`
the look, and let `surroundings` decide for each ray which of the two it shows."""
