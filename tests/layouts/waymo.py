"""The built-in drive as Waymo's tables, by the definitions in its dataset.proto and its v2 components.

Nothing here comes from the parser. Returns are binned into range images by their directions, as Waymo's
build_range_image_from_point_cloud does, and shutters are timed line by line, as in the proto's diagram.
"""

import io
import math
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from hall import pose
from PIL import Image
from scipy.spatial.transform import Rotation

from layouts import street
from splatad_ns.drive.builtin import cast_camera, cast_lidar
from splatad_ns.drive.log import DriveLog, ImageCapture, Origin, SweepCapture
from splatad_ns.sensors import Distortion, Lidar, Sweep

SEGMENT = "10023947602400723454_1120_000_1140_000"
ORIGIN = Origin(1553640277_206_123_000, (-4069.0, 11526.0, 86.5))
CAMERAS = {"front": 0, "front_left": 45, "front_right": -45, "side_left": 90, "side_right": -90}
"""Their yaws, in the order of CameraName."""
DIRECTIONS = {"top_to_bottom": 1, "left_to_right": 2, "bottom_to_top": 3, "right_to_left": 4}
READOUT, EXPOSURE = 0.044, 0.008
LENS = Distortion("pinhole", (0.0323, -0.3214, 0.0008, -0.0006, 0.01))
"""A real front camera's, but for k3, which is 0 there."""
SHORT_RANGE = {
    "lidar_front": pose((4.07, 0, 0.689), yaw=0.012, pitch=0.011),
    "lidar_side_left": pose((3.245, 1.025, 0.981), yaw=1.58, roll=0.01),
    "lidar_side_right": pose((3.245, -1.025, 0.981), yaw=-1.56),
    "lidar_rear": pose((-1.154, 0, 0.466), yaw=3.13),
}
"""In the order of LaserName, after the top lidar."""
LOWEST, HIGHEST = -math.pi / 2, math.pi / 6
POSE_DELAY = 0.002
"""A frame's pose is the front camera's, which is only roughly at the middle of the spin."""

DOUBLE, TRANSFORM = pa.float64(), pa.list_(pa.float64(), 16)
TYPES = {
    "segment_context_name": pa.string(),
    "laser_object_id": pa.string(),
    "frame_timestamp_micros": pa.int64(),
    "num_lidar_points_in_box": pa.int64(),
    **dict.fromkeys(("camera_name", "laser_name", "type", "rolling_shutter_direction"), pa.int8()),
    **dict.fromkeys(("width", "height"), pa.int32()),
    "image": pa.binary(),
    "transform": TRANSFORM,
    "shape": pa.list_(pa.int32(), 3),
    "range_image_return1.values": pa.list_(pa.float32()),
    "range_image_return2.values": pa.list_(pa.float32()),
    "beam_inclination.values": pa.list_(DOUBLE),
}
"""By the end of a column's name. All others are doubles."""
COMPONENTS = {
    "vehicle_pose": "VehiclePose",
    "camera_calibration": "CameraCalibration",
    "camera_image": "CameraImage",
    "lidar_calibration": "LiDARCalibration",
    "lidar": "LiDAR",
    "lidar_pose": "LiDARPose",
    "lidar_box": "LiDARBox",
}


def path_of(root, table):
    return root / "training" / table / f"{SEGMENT}.parquet"


def as_table(table, rows):
    columns = {"key.segment_context_name": pa.array([SEGMENT] * len(rows))}
    for field in rows[0]:
        name = field if field.startswith("key.") else f"[{COMPONENTS[table]}Component].{field}"
        kind = TYPES.get(field) or TYPES.get(field.rpartition(".")[2], DOUBLE)
        columns[name] = pa.array([row[field] for row in rows], kind)
    return pa.table(columns)


def save(root, table, rows):
    """The rows are shuffled, and fall into several groups."""
    rows = [rows[n] for n in np.random.default_rng(0).permutation(len(rows))]
    pq.write_table(as_table(table, rows), street.placed(path_of(root, table)), row_group_size=max(len(rows) // 3, 2))


def edit(root, table, change):
    """`change` alters a table's list of rows in place, or returns another. Fields are named without the component."""
    stored = pq.read_table(path_of(root, table)).to_pylist()
    rows = [{name.rpartition("].")[2]: value for name, value in row.items()} for row in stored]
    save(root, table, rows if (new := change(rows)) is None else new)


def keep(root, keys):
    """Leaves only the rows that have these keys, in the tables that have such a key."""
    for path in root.rglob("*.parquet"):
        table = pq.read_table(path)
        for name in set(keys) & set(table.column_names):
            table = table.filter(pa.array(table[name].to_numpy() == keys[name]))
        pq.write_table(table, path)


def in_map(poses):
    poses = poses.copy()
    poses[..., :3, 3] += ORIGIN.position
    return poses


def since_1970(time):
    return (ORIGIN.time_ns + round(time * 1e9)) / 1e9


def key(frame):
    """The sweep of frame n has its middle at n / 10, and the timestamp is its start."""
    return {"key.frame_timestamp_micros": ORIGIN.time_ns // 1000 + 100_000 * frame - 50_000}


def write(root, short_range=False, drive=street.DRIVE, frames=2, size=(48, 32), top_shape=(10, 400)):
    """Returns the truth, with the top lidar's sweeps alone unless `short_range` is set."""
    frame_poses = drive.ego.at(np.arange(frames) / 10 + POSE_DELAY)
    rows = [key(n) | {"world_from_vehicle.transform": in_map(each).ravel()} for n, each in enumerate(frame_poses)]
    save(root, "vehicle_pose", rows)
    images = _write_cameras(root, drive, frames, size)
    sweeps = _write_lidars(root, drive, frames, top_shape)
    tracks = street.TRACKS if drive is street.DRIVE else drive.log().tracks
    boxes = []
    for capture, world_from_vehicle in zip(sweeps, frame_poses, strict=False):
        for track in (track for track in tracks if track.trajectory.covers(capture.time)):
            box = np.linalg.inv(world_from_vehicle) @ track.trajectory.at(street.time_met(track, capture, drive.ego))
            row = {"key.laser_object_id": track.id, "type": 2 if track.deformable else 1, "num_lidar_points_in_box": 9}
            row |= {f"box.center.{axis}": value for axis, value in zip("xyz", box[:3, 3], strict=True)}
            row |= {f"box.size.{axis}": value for axis, value in zip("xyz", track.size, strict=True)}
            boxes.append(key(capture.frame) | row | {"box.heading": math.atan2(box[1, 0], box[0, 0])})
    save(root, "lidar_box", boxes)
    return DriveLog.of("truth", drive.ego, [*images, *(sweeps if short_range else sweeps[:frames])], tracks, ORIGIN)


def _write_cameras(root, drive, frames, size):
    images, rows, calibrations = [], [], []
    for code, (name, yaw) in enumerate(CAMERAS.items(), 1):
        width, height = size[0], size[1] if abs(yaw) < 90 else round(size[1] * 886 / 1280)
        lens = {"fx": 1.07 * width, "fy": 1.08 * width, "cx": 0.49 * width, "cy": 0.51 * height, "distortion": LENS}
        direction = "left_to_right" if name == "front_left" else "right_to_left"
        camera = replace(street.camera(name, yaw, (width, height), READOUT), readout_direction=direction, **lens)
        right, down, forward, position = camera.ego_from_sensor.T
        intrinsics = camera.fx, camera.fy, camera.cx, camera.cy, *LENS.coefficients
        names = "f_u", "f_v", "c_u", "c_v", "k1", "k2", "p1", "p2", "k3"
        calibrations.append(
            {"key.camera_name": code, "width": width, "height": height}
            | {f"intrinsic.{each}": value for each, value in zip(names, intrinsics, strict=True)}
            | {"extrinsic.transform": np.column_stack([forward, -right, -down, position]).ravel()}
            | {"rolling_shutter_direction": DIRECTIONS[direction]}
        )
        for frame in range(frames):
            # A camera fires as the top lidar passes it. Its pose is from near the middle of the image.
            posed = frame / 10 - yaw / 3600 + POSE_DELAY
            time, exposure = posed + 0.0007, EXPOSURE / (1 + frame % 3)
            pixels = cast_camera(drive.world, camera, drive.ego, time).image
            images.append(ImageCapture(camera, frame, time, lambda pixels=pixels: pixels))
            Image.fromarray(pixels).save(jpeg := io.BytesIO(), "JPEG", quality=100, subsampling=0)
            first_line, last_line = time - READOUT / 2, time + READOUT / 2
            row = {"key.camera_name": code, "image": jpeg.getvalue(), "pose_timestamp": since_1970(posed)}
            row["pose.transform"] = in_map(drive.ego.at(posed)).ravel()
            row["rolling_shutter_params.shutter"] = exposure
            row["rolling_shutter_params.camera_trigger_time"] = since_1970(first_line - exposure / 2)
            row["rolling_shutter_params.camera_readout_done_time"] = since_1970(last_line + exposure / 2)
            rows.append(key(frame) | row)
    save(root, "camera_calibration", calibrations)
    save(root, "camera_image", rows)
    return images


def _write_lidars(root, drive, frames, top_shape):
    sweeps, calibrations, rows, pose_rows = [], [], [], []
    inclinations = np.radians(2.4 - 20 * np.linspace(1, 0, top_shape[0]) ** 1.5)
    top = _lidar("lidar_top", pose((1.43, 0, 2.184), yaw=2.585, pitch=0.003), inclinations, top_shape[1], 75.0)
    edges = np.linspace(LOWEST, HIGHEST, 3 * top_shape[0] + 1)
    others = [_lidar(*each, (edges[1:] + edges[:-1]) / 2, top_shape[1] // 4, 20.0) for each in SHORT_RANGE.items()]
    for code, lidar in enumerate([top, *others], 1):
        low, high = (inclinations[0], inclinations[-1]) if lidar is top else (LOWEST, HIGHEST)
        calibrations.append(
            {"key.laser_name": code, "extrinsic.transform": lidar.ego_from_sensor.ravel()}
            | {"beam_inclination.min": low, "beam_inclination.max": high}
            | {"beam_inclination.values": inclinations if lidar is top else None}
        )
        for frame in range(frames):
            capture = (_raw_sweep if lidar is top else _virtual_sweep)(drive, lidar, frame)
            sweeps.append(capture)
            sweep = (sweep := capture.load()).take(sweep.returned)
            flags = np.tile([0.1, -1], (len(sweep.rings), 1))
            channels = np.column_stack([sweep.ranges, np.arctanh(sweep.intensities), flags])
            keys = key(frame) | {"key.laser_name": code}
            second = _range_image(2, lidar, sweep.take(np.arange(0)), channels[:0], -1)
            rows.append(keys | _range_image(1, lidar, sweep, channels, -1) | second)
            if lidar is top:
                poses = in_map(drive.ego.at(capture.time + sweep.times.astype(float)))
                yaw_pitch_roll = Rotation.from_matrix(poses[:, :3, :3]).as_euler("ZYX")
                channels = np.column_stack([yaw_pitch_roll[:, ::-1], poses[:, :3, 3]])
                pose_rows.append(keys | _range_image(1, lidar, sweep, channels, 0))
    save(root, "lidar_calibration", calibrations)
    save(root, "lidar", rows)
    save(root, "lidar_pose", pose_rows)
    return sweeps


def _lidar(name, mount, inclinations, columns, reach):
    beams = tuple(inclinations.tolist()), (0.0,) * len(inclinations)
    return Lidar(name, mount, *beams, math.tau / columns, 0.1, max_range=reach)


def _cast(drive, lidar, ego, time, aside=0.0):
    """A spin whose beams point `aside` of the vehicle's heading at `time`."""
    turn = aside - math.atan2(lidar.ego_from_sensor[1, 0], lidar.ego_from_sensor[0, 0])
    sweep = cast_lidar(drive.world, replace(lidar, ego_from_sensor=lidar.ego_from_sensor @ pose(yaw=turn)), ego, time)
    return replace(sweep, azimuths=sweep.azimuths + turn, intensities=np.minimum(sweep.intensities, 0.999))


def _raw_sweep(drive, lidar, frame):
    """The beams point up to two columns aside, so a column has no one time, and the seam is ragged."""
    rings = []
    for ring, elevation in enumerate(lidar.elevations):
        beam, aside = replace(lidar, name=str(ring), elevations=(elevation,), heights=(0.0,)), (ring + 2) % 5 - 2
        sweep = _cast(drive, beam, drive.ego, frame / 10, aside * lidar.azimuth_step)
        by_column = np.roll(np.arange(len(sweep.rings)), -aside)
        rings.append(vars(replace(sweep, rings=sweep.rings + ring).take(by_column)))
    sweep = Sweep(**{name: np.concatenate([ring[name] for ring in rings]) for name in rings[0]})
    return SweepCapture(lidar, frame, frame / 10, lambda: sweep)


def _virtual_sweep(drive, lidar, frame):
    """As seen from the frame's pose. Few pixels get a ray, off their centres, and none that looks at the vehicle."""
    time = frame / 10 + POSE_DELAY
    sweep = _cast(drive, replace(lidar, period=1e-6), drive.ego, time)
    fired = (np.random.default_rng(frame).random(len(sweep.rings)) < 0.15) & (np.cos(sweep.azimuths) > -0.2)
    sweep = sweep.take(fired & sweep.returned)
    return SweepCapture(lidar, frame, time, lambda: sweep)


def _range_image(number, lidar, sweep, channels, empty):
    """Row 0 has the highest inclination. The columns run from the vehicle's rear past its left to its front."""
    height, width = len(lidar.elevations), round(math.tau / lidar.azimuth_step)
    x, y, z = sweep.points().T
    rows = np.abs(np.arctan2(z, np.hypot(x, y))[:, None] - np.array(lidar.elevations)[::-1]).argmin(axis=1)
    azimuths = np.arctan2(y, x) + math.atan2(lidar.ego_from_sensor[1, 0], lidar.ego_from_sensor[0, 0])
    columns = np.rint(width - 0.5 - (azimuths + math.pi) % math.tau / math.tau * width).astype(int)
    image = np.full((height, width, channels.shape[1]), empty, np.float32)
    image[rows, columns] = channels
    return {f"range_image_return{number}.values": image.ravel(), f"range_image_return{number}.shape": image.shape}
