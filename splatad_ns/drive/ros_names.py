"""The topics and frames of the bag that a log came from, so that what is simulated replays into the same stack."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class RosSensor:
    topic: str
    frame: str
    """The `frame_id` of its messages."""
    info_topic: str | None = None
    """Of a camera's `CameraInfo`."""
    compression: str | None = None
    """`jpeg` or `png` if the topic carries `CompressedImage`."""
    encoding: str = "rgb8"
    """Of a camera's images, as ROS names it."""
    optical: bool = True
    """Whether a camera's frame has x right, y down and z forward. Otherwise it has x forward, y left and z up."""


@dataclass(frozen=True)
class RosNames:
    world_frame: str = "map"
    ego_frame: str = "base_link"
    sensors: dict[str, RosSensor] = field(default_factory=dict)
    """By the sensor's name in the log."""
    pose_topic: str | None = None
    """The topic of `Odometry` from which the vehicle's poses came, if they did."""
