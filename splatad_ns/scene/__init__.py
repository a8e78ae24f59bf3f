"""The learned scene: Gaussians, actors, the rig and the decoders, rendered as a camera or a lidar."""
