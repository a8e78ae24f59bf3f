"""Poses, trajectories, boxes, voxels, planes and clusters.

The names here need NumPy alone. `motion`, `splines` and `voxel_set` work on PyTorch's tensors.
"""

from splatad_ns.geometry.boxes import in_box
from splatad_ns.geometry.neighbourhoods import cluster_labels, fit_planes, grouped
from splatad_ns.geometry.poses import Pose, Poses, mean_pose, rigid, to_child, to_parent
from splatad_ns.geometry.trajectory import Trajectory
from splatad_ns.geometry.voxels import voxel_downsample, voxel_keys
