"""Scores and pictures of a trained scene."""
