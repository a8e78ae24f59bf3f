"""Tests of terrain, with a made-up village that they share."""
