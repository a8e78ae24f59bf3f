"""Finds where a drive lies in a terrain."""
