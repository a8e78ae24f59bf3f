"""A recorded drive: sensors, poses, images, sweeps and tracks, and the processing that all datasets share."""
