"""What a bag says besides its captures: the time, the mountings, and where the vehicle and the actors are."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from splatad_ns.drive.log import Track
from splatad_ns.geometry import Pose, rigid
from splatad_ns.simulation.bag.boxes import detections_3d, legend, markers
from splatad_ns.simulation.bag.clock import TICK, Clock
from splatad_ns.simulation.bag.layout import BOXES, CLOCK, LEGEND, MARKERS, TF, TF_STATIC, Layout
from splatad_ns.simulation.bag.messages import Message, header_of, make, poses_of, time_of
from splatad_ns.simulation.simulator import Simulator

BOX_STEP = 10 * TICK
"""Nanoseconds from one set of markers to the next."""

Transforms = Literal["all", "static", "none"]
"""Both `/tf` and `/tf_static`, only the second, or neither."""


@dataclass(frozen=True, eq=False)
class World:
    simulator: Simulator
    layout: Layout
    clock: Clock
    tf: Transforms
    labels: bool

    def messages(self, capture_stamps: Iterable[int]) -> Iterator[tuple[int, Message]]:
        """In the order of time, each with the tick at which it is published. Boxes come at an even rate, and also at
        each of these stamps, so that every capture has its own."""
        ticks = self.clock.ticks
        marked = {tick for tick in ticks if tick % BOX_STEP == 0} | {ticks[0], ticks[-1]}
        boxed = sorted({*marked, *capture_stamps}, reverse=True)
        for tick in ticks:
            yield tick, Message.of(CLOCK, make("rosgraph_msgs/Clock", time_of(tick)))
            if tick == ticks[0]:
                yield from ((tick, message) for message in self._constants(tick))
            yield from ((tick, message) for message in self._vehicle(tick))
            while boxed and boxed[-1] <= tick:
                stamp = boxed.pop()
                yield from ((tick, message) for message in self._actors(stamp, stamp in marked))

    def _constants(self, stamp: int) -> Iterator[Message]:
        ego = self.layout.ego_frame
        header = header_of(stamp, ego)
        mountings = [_transform(header, frame, pose) for frame, pose in self.layout.mountings.items() if frame != ego]
        if mountings and self.tf != "none":
            yield Message.of(TF_STATIC, make("tf2_msgs/TFMessage", mountings))
        if self.labels:
            yield Message.of(LEGEND, legend(header, self.simulator.instances))

    def _vehicle(self, stamp: int) -> Iterator[Message]:
        layout, time, ego = self.layout, self.clock.time(stamp), self.simulator.ego
        header, pose = header_of(stamp, layout.world_frame), self._world_from_scene @ ego.at(time)
        if self.tf == "all":
            yield Message.of(TF, make("tf2_msgs/TFMessage", [_transform(header, layout.ego_frame, pose)]))
        if layout.pose_topic:
            in_own_frame = ego.velocities_at(time).reshape(2, 3) @ pose[:3, :3]
            twist = make("geometry_msgs/Twist", *(make("geometry_msgs/Vector3", *each) for each in in_own_frame))
            odometry = make(
                "nav_msgs/Odometry",
                header=header,
                child_frame_id=layout.ego_frame,
                pose=make("geometry_msgs/PoseWithCovariance", *poses_of(pose), np.zeros(36)),
                twist=make("geometry_msgs/TwistWithCovariance", twist, np.zeros(36)),
            )
            yield Message.of(layout.pose_topic, odometry)

    def _actors(self, stamp: int, with_markers: bool) -> Iterator[Message]:
        """A stack that finds the vehicle's pose itself may have another world, so it is given the vehicle's frame."""
        time = self.clock.time(stamp)
        if self.tf == "all":
            frame, frame_from_scene = self.layout.world_frame, self._world_from_scene
        else:
            frame, frame_from_scene = self.layout.ego_frame, np.linalg.inv(self.simulator.ego.at(time))
        present = [track for track in self._tracks if track.trajectory.covers(time)]
        poses = frame_from_scene @ np.reshape([track.trajectory.at(time) for track in present], (-1, 4, 4))
        header, actors = header_of(stamp, frame), list(zip(present, poses_of(poses), strict=True))
        yield Message.of(BOXES, detections_3d(header, actors))
        if with_markers:
            yield Message.of(MARKERS, markers(header, actors, self.simulator.instances))

    @cached_property
    def _world_from_scene(self) -> Pose:
        return rigid(translation=self.simulator.origin.position)

    @cached_property
    def _tracks(self) -> list[Track]:
        return list(self.simulator.actors.values())


def _transform(header: Any, child: str, parent_from_child: Pose) -> Any:
    translation = make("geometry_msgs/Vector3", *parent_from_child[:3, 3].tolist())
    transform = make("geometry_msgs/Transform", translation, poses_of(parent_from_child)[0].orientation)
    return make("geometry_msgs/TransformStamped", header, child, transform)
