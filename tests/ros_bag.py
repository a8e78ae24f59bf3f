"""Reads a bag with the mcap package, which shares no code with the library that wrote it."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from mcap.reader import make_reader
from mcap_ros2.decoder import DecoderFactory
from scipy.spatial.transform import Rotation

from splatad_ns.geometry import Trajectory, rigid


def stamp(message):
    return message.header.stamp.sec * 10**9 + message.header.stamp.nanosec


def xyz(vector):
    return np.array([vector.x, vector.y, vector.z])


def matrix(pose):
    """Of a `Pose` or a `Transform`."""
    place, turn = (pose.position, pose.orientation) if hasattr(pose, "position") else (pose.translation, pose.rotation)
    return rigid(Rotation.from_quat([*xyz(turn), turn.w]), xyz(place))


def pixels(image, dtype=np.uint8):
    assert len(image.data) == image.step * image.height
    return np.frombuffer(bytes(image.data), dtype).reshape(image.height, image.width, -1)


def points(cloud):
    kinds = {2: "u1", 4: "<u2", 6: "<u4", 7: "<f4"}
    fields = {field.name: (kinds[field.datatype], field.offset) for field in cloud.fields}
    assert len(cloud.data) == cloud.row_step == cloud.width * cloud.point_step
    return np.frombuffer(bytes(cloud.data), np.dtype(fields))


def places(cloud):
    return np.column_stack([points(cloud)[axis] for axis in "xyz"])


class MessageLog:
    """Every message of a folder's one MCAP file, decoded, by topic and in the file's order."""

    def __init__(self, folder):
        self.topics, self.kinds, self.published, self.order = defaultdict(list), {}, defaultdict(list), []
        (path,) = Path(folder).glob("*.mcap")
        with path.open("rb") as file:
            reader = make_reader(file, decoder_factories=[DecoderFactory()])
            for schema, channel, record, message in reader.iter_decoded_messages(log_time_order=False):
                self.topics[channel.topic].append(message)
                self.published[channel.topic].append(record.log_time)
                self.kinds[channel.topic] = schema.name
                self.order.append(record.log_time)
        self.topics = dict(self.topics)

    def __getitem__(self, topic):
        return self.topics[topic]

    def mountings(self):
        (message,) = self["/tf_static"]
        return {each.child_frame_id: matrix(each.transform) for each in message.transforms}

    def world_from(self, frame, stamps):
        """As tf2 looks it up, which does not extrapolate."""
        moves = [message.transforms[0] for message in self["/tf"]]
        first = stamp(moves[0])
        assert first <= np.min(stamps) and np.max(stamps) <= stamp(moves[-1])
        times = np.array([stamp(each) - first for each in moves]) / 1e9
        path = Trajectory(times, np.array([matrix(each.transform) for each in moves]))
        return path.at((np.asarray(stamps) - first) / 1e9) @ self.mountings()[frame]
