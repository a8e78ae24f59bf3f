"""Where a bag's sensors are on the vehicle."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from splatad_ns.dataparsers.bag.lenses import frame_from_lens
from splatad_ns.dataparsers.bag.rig import RigFile
from splatad_ns.dataparsers.bag.storage import Storage
from splatad_ns.dataparsers.bag.survey import Stream, Survey
from splatad_ns.dataparsers.bag.transforms import Tree
from splatad_ns.drive.drive_json.document import matrices
from splatad_ns.drive.log import DriveLog, LogError
from splatad_ns.geometry import Pose, rigid
from splatad_ns.sensors.camera import LEVEL_FROM_OPTICAL

PLAY = 0.02
"""Metres, or radians, by which a sensor may move on the vehicle."""
UPRIGHT = 0.7
"""The least upward share of the z axis of a frame that has x forward. No camera looks so far up."""
ASKEW, TELLING = np.radians(20), 2.0
"""A frame's x is not forward if the drive is so far off it on average, over at least so many metres."""


@dataclass(frozen=True, eq=False)
class Mounting:
    ego_from_sensor: Pose
    optical: bool = True
    """Whether the frame that a camera's images name has the camera's axes."""


def vehicle_frame(streams: Sequence[Stream], tree: Tree, rig: RigFile) -> str | None:
    """The name of the vehicle's frame. `None` if the rig file mounts every sensor, and tf names no vehicle."""
    if rig.keys.vehicle_frame:
        return rig.keys.vehicle_frame.lstrip("/")
    unmounted = [each for each in streams if rig.sensor(each.topic).ego_from_sensor is None]
    frames = [tree.vehicle_of(each.frame) for each in unmounted or streams]
    if not unmounted:
        return next(filter(tree.is_vehicle, (*frames, *sorted(tree.frames))), None)
    return next((frame for frame in frames if tree.is_vehicle(frame)), frames[0])


def mounting_of(
    stream: Stream, vehicle: str | None, storage: Storage, survey: Survey, tree: Tree, rig: RigFile
) -> Mounting:
    """From the rig file, or else from tf."""
    if given := rig.sensor(stream.topic).ego_from_sensor:
        return Mounting(matrices([given])[0])
    poses = tree.poses(vehicle or "", stream.frame, [record.stamp for record in stream.records])
    section = "cameras" if stream.is_camera else "lidars"
    cure = f"Give its ego_from_sensor under `{section}` in {rig.path}; docs/bags.md has the format."
    if stream.is_camera and stream.frame == vehicle:
        raise LogError(f"{storage.path}: {stream.topic} has no mounting, since tf has no frame of its own. {cure}")
    if poses is None:
        lack = "tf does not join" if tree.frames else "the bag has no tf to join"
        raise LogError(
            f"{storage.path}: {stream.topic} has no mounting, since {lack} its frame, '{stream.frame}', to "
            f"'{vehicle}'. A bag that was cut often lacks /tf_static. {cure}"
        )
    if np.ptp(poses, axis=0).max() > PLAY:
        raise LogError(
            f"{storage.path}: by tf, the frame of {stream.topic}, '{stream.frame}', moves against '{vehicle}', and a "
            f"sensor must be fixed to the vehicle. Choose another topic with --topics, or another vehicle_frame. {cure}"
        )
    pose = poses[len(poses) // 2]
    if not stream.is_camera:
        return Mounting(pose)
    if (optical := rig.camera(stream.topic).optical) is None:
        optical = pose[2, 2] < UPRIGHT
        if not optical:
            message = f"The frame {stream.frame} has z up, so {stream.topic} is taken to look along its x axis."
            warnings.warn(message, stacklevel=2)
    pose = pose if optical else pose @ LEVEL_FROM_OPTICAL
    return Mounting(pose @ frame_from_lens(stream, survey, rig), bool(optical))


def facing_forward(log: DriveLog, frame: str) -> DriveLog | None:
    """For a log whose vehicle has a sensor's frame: the log with that turned so that x is the way it drove, if it was
    not. Makers differ on which way a lidar's x points."""
    poses = log.ego.at(np.linspace(*log.span, 1000))
    x, y, _ = np.einsum("nij,ni->j", poses[:-1, :3, :3], np.diff(poses[:, :3, 3], axis=0))
    if np.hypot(x, y) < TELLING or abs(angle := np.arctan2(y, x)) < ASKEW:
        return None
    warnings.warn(
        f"No frame is named as a vehicle's, and {frame} moves at {np.degrees(angle):.0f}° to its x. That way is taken "
        "for forward. If the vehicle was reversing, name the vehicle_frame in the rig file.",
        stacklevel=2,
    )
    turn = rigid(Rotation.from_euler("z", angle))
    turned = {each: replace(each, ego_from_sensor=turn.T @ each.ego_from_sensor) for each in log.sensors}
    captures = [replace(each, sensor=turned[each.sensor]) for each in log.captures]  # type: ignore[arg-type]
    new = DriveLog.of(log.name, log.ego.offset_by(turn), captures, log.tracks, log.origin)
    return replace(new, lidar_values=log.lidar_values, found_masks=log.found_masks)
