"""`drive.json`: a user's own rig, described in one file beside its images and point clouds."""

FILE_NAME = "drive.json"
CURE = "See docs/own-rig.md for the format."
