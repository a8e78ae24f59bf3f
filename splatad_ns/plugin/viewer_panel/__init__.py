"""The timeline, views, lidar clouds and actor edits in the viewer. docs/viewer.md describes them for users."""
