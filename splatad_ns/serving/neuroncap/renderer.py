"""NeuroNCAP's calls, from a request's JSON to the reply. Poses and times are the dataset's own."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, TypeAdapter, ValidationError

from splatad_ns.drive.movers import LABEL as UNLABELLED
from splatad_ns.errors import InputError
from splatad_ns.formats.validation import explain
from splatad_ns.geometry import Poses, Trajectory
from splatad_ns.serving import images
from splatad_ns.serving.hosting import LOG, OverLimitError, about
from splatad_ns.serving.world import LATEST, World, check_keys, check_near, is_parked
from splatad_ns.simulation import Scenario, Simulator
from splatad_ns.simulation.arguments import look_up, rigid_poses
from splatad_ns.simulation.scenario_schema import MAX_ACTORS, MAX_POSES

SCENARIO_KEYS = ("lighting", "terrain")
MAX_COPIES = 64
"""Of actors whose uuid is sent more than once. Each adds its Gaussians to every render."""
FOR_GOOD = 2 * LATEST
"""Seconds, which reach beyond any time that can be asked for."""
FORMATS: dict[str, tuple[Callable[[images.Rgb], bytes], str]] = {
    "raw": (images.saved_tensor, "text/plain"),
    "png": (images.png, "image/png"),
    "jpg": (images.jpeg, "text/jpeg"),  # as NeuRAD's server names it
    "jpeg": (images.jpeg, "text/jpeg"),
}

T = TypeVar("T")
Microseconds = Annotated[int, Field(gt=-(2**63), lt=2**63)]
Row = tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
Matrix = tuple[Row, Row, Row, Row]
Metres = Annotated[FiniteFloat, Field(gt=0)]


class Actor(BaseModel):
    """Other keys, such as `is_target_actor`, are the client's own."""

    uuid: str
    timestamps: Annotated[list[Microseconds], Field(min_length=1, max_length=MAX_POSES, fail_fast=True)]
    poses: Annotated[list[Matrix], Field(max_length=MAX_POSES, fail_fast=True)]
    dims: tuple[Metres, Metres, Metres]
    """Width, length and height."""


class Shot(BaseModel, extra="forbid"):
    pose: Matrix
    timestamp: Microseconds
    camera_name: str
    image_format: Literal["raw", "png", "jpg", "jpeg"] = "raw"


ACTORS: TypeAdapter[list[Actor]] = TypeAdapter(Annotated[list[Actor], Field(max_length=MAX_ACTORS, fail_fast=True)])
SCALE: TypeAdapter[float] = TypeAdapter(Annotated[float, Field(ge=0.1, le=10)])
SHOT = TypeAdapter(Shot)


class Renderer:
    """It keeps the set of actors that was last sent, for all clients. Its methods are for one thread.

    Args:
        parked: The track ids of parked objects to list among the actors.
        adjust_poses: Whether a camera's pose gets the corrections that training found.
    """

    def __init__(
        self, simulator: Simulator, scenario: Scenario, parked: Sequence[str] = (), adjust_poses: bool = True
    ) -> None:
        check_keys(scenario, "neuroncap", SCENARIO_KEYS)
        if not simulator.cameras:
            raise InputError(f"{simulator.name} was trained without a camera, and NeuroNCAP asks only for images.")
        self._world = World(simulator := scenario.apply(simulator))
        self._adjusts, self._origin = adjust_poses, np.array(simulator.origin.position)
        # The client looks up each uuid in nuScenes, and takes the objects that are not listed to stay where they are.
        moving = [each.id for each in simulator.actors.values() if not is_parked(each) and each.label != UNLABELLED]
        self._listed = {name: simulator.actor(name) for name in (*moving, *parked)}
        for name in parked:
            simulator = simulator.move_actor(name)  # a first edit is slow, and may be refused
        self._recorded, self._scale = simulator, 1.0
        self._paths: dict[str, Trajectory] = {}

    def start_time(self) -> int:
        """That of the log's first capture."""
        return self._world.microseconds(self._recorded.span[0])[0]

    def get_actors(self) -> list[dict[str, Any]]:
        """As they were recorded, whatever has been sent since: a new client builds its scenarios from these."""
        actors = []
        for name, track in self._listed.items():
            (length, width, height), poses = track.size, track.trajectory.world_from_body.copy()
            poses[:, :3, 3] += self._origin
            times = self._world.microseconds(track.trajectory.times)
            actors.append({"uuid": name, "timestamps": times, "poses": poses.tolist(), "dims": [width, length, height]})
        return actors

    def set_actor_scale(self, body: bytes) -> None:
        """Sets the size of the actors in the next `update_actors`."""
        self._scale = _parsed(SCALE, body)

    def update_actors(self, body: bytes) -> None:
        """Replaces the whole set. A listed actor that is not sent vanishes, and a uuid that is repeated is copied."""
        actors, simulator = _parsed(ACTORS, body), self._recorded
        counts = Counter(actor.uuid for actor in actors)
        if (copies := len(actors) - len(counts)) > MAX_COPIES:
            raise OverLimitError(f"The uuids are repeated {copies} times, and the limit is {MAX_COPIES}.")
        for name in self._listed.keys() - counts.keys():
            simulator = simulator.remove_actor(name)
        for name in counts if self._scale != 1 else ():
            simulator = simulator.scale_actor(name, self._scale)

        stamps = [stamp for actor in actors for stamp in actor.timestamps]
        paths, whole = {}, (min(stamps, default=0), max(stamps, default=0))
        for index, actor in enumerate(actors):
            with about(f"[{index}]"):
                name = f"{actor.uuid} copy {index}" if actor.uuid in paths else actor.uuid
                simulator = simulator if name == actor.uuid else simulator.clone_actor(actor.uuid, name)
                paths[name] = self._path(actor, *whole)
                simulator = simulator.place_actor(name, paths[name])
            _note_size(actor, simulator.actor(name).size)
        self._world, self._paths, self._scale = World(simulator), paths, 1.0

    def render_image(self, body: bytes) -> tuple[bytes, str]:
        """A recorded camera's image at its recorded size, and its content type."""
        shot, cameras = _parsed(SHOT, body), self._recorded.cameras
        prefixed = f"CAM_{shot.camera_name}"
        name = prefixed if prefixed in cameras and shot.camera_name not in cameras else shot.camera_name
        camera, (pose,) = look_up(cameras, name, "camera"), self._in_scene("pose", [shot.pose])
        asked = self._world.seconds(shot.timestamp)
        simulator, time = self._world.at(asked)
        if time != asked:  # the world is held, and the client's actors go on
            for actor, path in self._paths.items():
                simulator = simulator.place_actor(actor, Trajectory(path.times + (time - asked), path.world_from_body))
        if self._adjusts:
            ego = simulator.corrected_pose(camera.name, pose)
        else:
            ego = pose @ np.linalg.inv(camera.ego_from_sensor)
        encode, content_type = FORMATS[shot.image_format]
        return encode(simulator.render_camera(camera, time, ego).rgb), content_type

    def _path(self, actor: Actor, first: int, last: int) -> Trajectory:
        """An actor exists for as long as its times last. One that is there at an end of the whole set's, or of the
        log, stands still beyond that end."""
        if len(actor.poses) != len(actor.timestamps):
            raise InputError(f"There are {len(actor.poses)} poses for {len(actor.timestamps)} timestamps.")
        times, poses = [self._world.seconds(each) for each in actor.timestamps], self._in_scene("poses", actor.poses)
        (start, end), rows = self._recorded.span, list(range(len(times)))
        if actor.timestamps[0] == first or times[0] <= start or len(actor.timestamps) == 1:
            times, rows = [times[0] - FOR_GOOD, *times], [0, *rows]
        if actor.timestamps[-1] == last or times[-1] >= end or len(actor.timestamps) == 1:
            times, rows = [*times, times[-1] + FOR_GOOD], [*rows, -1]
        return Trajectory(np.array(times), poses[rows])

    def _in_scene(self, name: str, matrices: Sequence[Matrix]) -> Poses:
        poses = rigid_poses(name, matrices, len(matrices))
        poses[:, :3, 3] -= self._origin
        check_near(name, poses[:, :3, 3])
        return poses


def _parsed(adapter: TypeAdapter[T], body: bytes) -> T:
    try:
        return adapter.validate_json(body)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        raise InputError(explain(error) if first["loc"] else f"The body: {first['msg']}.") from error


def _note_size(actor: Actor, size: tuple[float, float, float]) -> None:
    """`dims` is the box that the client collides with. Only `set_actor_scale` changes what is drawn."""
    length, width, height = size
    if not np.allclose(actor.dims, (width, length, height), rtol=0.1):
        text = "%s has dims of %.1f × %.1f × %.1f m, and is drawn at %.1f × %.1f × %.1f m."
        LOG.warning(text, actor.uuid, *actor.dims, width, length, height)
