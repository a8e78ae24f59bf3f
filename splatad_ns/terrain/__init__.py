"""Scenery from aerial lidar, rendered as distance fields. docs/terrain.md describes it for users.

`build` turns scans into a terrain file, and alone needs pyproj and rasterio. The other modules render that file, on
its own or around a trained drive.
"""
