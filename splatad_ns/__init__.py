"""SplatAD for stock nerfstudio: one set of 3D Gaussians, rendered as camera images and lidar sweeps."""
