"""Sensorsim's messages by their field numbers alone, so that no test rests on the server's own descriptors."""

import struct
from collections import defaultdict

import numpy as np
from google.protobuf.empty_pb2 import Empty
from scipy.spatial.transform import Rotation

from splatad_ns.geometry import rigid

PNG, JPEG, JPEG2000, PLANAR, AVC = 1, 2, 3, 4, 5
SHUTTERS = {"top_to_bottom": 1, "left_to_right": 2, "bottom_to_top": 3, "right_to_left": 4, "global": 5}


def varint(number):
    return bytes([number & 127 | 128]) + varint(number >> 7) if number > 127 else bytes([number])


def encode(fields):
    """A float is a double, np.uint64 a fixed64, an array a packed list, and a list a repeated field."""
    parts = []
    for number, values in sorted(fields.items()):
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, int):
                parts += varint(number << 3), varint(value)
            elif isinstance(value, float | np.uint64 | np.float32):
                packed = np.array(value).tobytes()
                parts += varint(number << 3 | (1 if len(packed) == 8 else 5)), packed
            else:
                data = encode(value) if isinstance(value, dict) else value.encode() if isinstance(value, str) else value
                parts += varint(number << 3 | 2), varint(len(data := bytes(data))), data
    return b"".join(parts)


def decode(data):
    """By number, the list of a field's values: integers, floats for the 32-bit ones, and bytes."""
    fields, message = defaultdict(list), Empty.FromString(data)
    for field in message.UnknownFields():
        is_float = field.wire_type == 5
        fields[field.field_number].append(
            struct.unpack("<f", struct.pack("<I", field.data))[0] if is_float else field.data
        )
    return fields


def doubles(*values):
    return np.array(values, np.float64)


def pose_of(matrix):
    quat = Rotation.from_matrix(matrix[:3, :3]).as_quat(canonical=True, scalar_first=True)
    return {1: dict(enumerate(np.float32(matrix[:3, 3]), 1)), 2: dict(enumerate(np.float32(quat), 1))}


def matrix_of(data):
    vec, quat = (decode(decode(data)[number][0]) for number in (1, 2))
    rotation = Rotation.from_quat([sum(quat[number]) for number in (1, 2, 3, 4)], scalar_first=True)
    return rigid(rotation, [sum(vec[number]) for number in (1, 2, 3)])


def trajectory_of(data):
    """The times in microseconds, and the poses."""
    timed = [decode(each) for each in decode(data)[1]]
    return np.array([sum(each[2]) for each in timed]), np.array([matrix_of(each[1][0]) for each in timed])


def pair(poses):
    return {1: pose_of(poses[0]), 2: pose_of(poses[-1])}


def objects(moves):
    return [{1: name, 2: pair(poses)} for name, poses in (moves or {}).items()]


def spec(name, size=None, shutter=0, **lens):
    """The lens is ftheta, pinhole or fisheye."""
    numbers = {"ftheta": 2, "pinhole": 3, "fisheye": 4}
    sized = {7: size[1], 8: size[0]} if size else {}
    return {5: name, 9: shutter, **sized, **{numbers[model]: fields for model, fields in lens.items()}}


def image_request(camera, times, poses, moves=None, size=(0, 0), kind=PNG, scene="stage"):
    frame = {5: np.uint64(times[0]), 6: np.uint64(times[1]), 7: pair(poses), 8: objects(moves)}
    return {1: scene, 2: size[1], 3: size[0], 4: camera, **frame, 9: kind}


def sweep_request(times, poses, moves=None, scene="stage"):
    return {1: scene, 3: np.uint64(times[0]), 4: np.uint64(times[1]), 5: pair(poses), 6: objects(moves)}
