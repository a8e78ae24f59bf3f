"""`drive.json`: a user's own rig, described in one file beside its images and point clouds."""

FILE_NAME = "drive.json"
CURE = "See docs/own-rig.md for the format."
BAD_FILE = "Replace it, or correct drive.json."
