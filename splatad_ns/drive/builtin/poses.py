"""Rigid transforms for things that stand on level ground."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from splatad_ns.geometry import Poses, rigid


def level_pose(x: ArrayLike, y: ArrayLike, z: ArrayLike, yaw: ArrayLike = 0.0) -> Poses:
    """The poses at these positions that are rotated by `yaw` radians about z. The arguments broadcast."""
    positions = np.stack(np.broadcast_arrays(x, y, z), axis=-1)
    return rigid(Rotation.from_rotvec(np.multiply.outer(yaw, (0, 0, 1))), positions)


def pitched(angles: ArrayLike) -> Poses:
    """The transforms that rotate by these radians about y."""
    return rigid(Rotation.from_rotvec(np.multiply.outer(angles, (0, 1, 0))))
