"""Fills in the world around a trained scene with a terrain."""
