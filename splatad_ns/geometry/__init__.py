"""Poses, trajectories, boxes, voxels, planes and clusters.

The names here need NumPy alone. `motion`, `sampled`, `splines` and `voxel_set` work on PyTorch's tensors.
"""

from splatad_ns.geometry.boxes import in_box
from splatad_ns.geometry.clusters import cluster_labels, grouped
from splatad_ns.geometry.planes import fit_planes
from splatad_ns.geometry.poses import Pose, Poses, mean_pose, rigid, to_child, to_parent
from splatad_ns.geometry.trajectory import Trajectory
from splatad_ns.geometry.voxels import voxel_downsample, voxel_keys

__all__ = [
    "Pose",
    "Poses",
    "Trajectory",
    "cluster_labels",
    "fit_planes",
    "grouped",
    "in_box",
    "mean_pose",
    "rigid",
    "to_child",
    "to_parent",
    "voxel_downsample",
    "voxel_keys",
]
