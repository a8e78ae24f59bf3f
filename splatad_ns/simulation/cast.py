"""The actors of a scene after any edits, and the Gaussians that each one carries."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from jaxtyping import Bool
from scipy.spatial.transform import Rotation
from torch import Tensor

from splatad_ns.drive.log import Track
from splatad_ns.scene.deformation import Bound
from splatad_ns.scene.gaussians import Gaussians
from splatad_ns.scene.motion import Motion
from splatad_ns.scene.scene import Scene, Staging
from splatad_ns.scene.snapshot import quaternion_product
from splatad_ns.simulation.errors import SimulationError
from splatad_ns.simulation.paths import as_motion, state_at

PADDING = 0.2
"""Metres around and above a parked object's box within which Gaussians belong to it."""
CLEARANCE = 0.12
"""Metres at the bottom of the box, whose Gaussians belong to the road."""

Params = dict[str, Tensor]


@dataclass(frozen=True, eq=False)
class Cast:
    """Edits return a new cast. Only one that adds a body copies any Gaussians."""

    scene: Scene
    gaussians: Gaussians
    bodies: Mapping[str, int]
    """By track id. A parked object has none until its first edit."""
    edited: Mapping[int, Track | None] = field(default_factory=dict)
    """The bodies that do not follow the recording. `None` is one that was removed."""
    originals: tuple[int, ...] = ()
    """For each body beyond the scene's own, the one that it deforms like; 0 for none."""
    bound: Bound | None = None

    @staticmethod
    def of(scene: Scene) -> "Cast":
        return Cast(scene, scene.gaussians, {track.id: 1 + i for i, track in enumerate(scene.recording.actors)})

    @property
    def size(self) -> int:
        return 1 + max([len(self.scene.recording.actors), *self.edited])

    def staging(self, time: float) -> Staging:
        staging = self.scene.staging(time, self.gaussians, self.bound)
        motion, present = staging.bodies, staging.present
        if self.edited:
            still = np.eye(4), np.zeros(3), np.zeros(3)
            paths = [track and track.trajectory for track in self.edited.values()]
            states = (state_at(path, time) if path else still for path in paths)
            poses, linear, angular = map(np.stack, zip(*states, strict=True))
            ours = as_motion(poses, linear, angular, present.device)
            shown = torch.tensor([bool(path and path.times[0] <= time <= path.times[-1]) for path in paths])
            rows = list(range(self.size))
            for place, body in enumerate(self.edited):
                rows[body] = len(present) + place
            order = torch.tensor(rows).to(present.device, non_blocking=True)
            pairs = zip(vars(motion).values(), vars(ours).values(), strict=True)
            motion = Motion(*(torch.cat(pair)[order] for pair in pairs))
            present = torch.cat([present, shown.to(present.device, non_blocking=True)])[order]
        return replace(staging, bodies=motion, present=present)

    def edit(self, actor: Track, becomes: Track | None) -> "Cast":
        cast = self._with_body(actor)
        if not (cast.gaussians.body_ids == cast.bodies[actor.id]).any() and actor.id not in self.bodies:
            raise SimulationError(f"The sensors saw nothing of the parked actor '{actor.id}', so it cannot be edited.")
        return replace(cast, edited={**cast.edited, cast.bodies[actor.id]: becomes})

    def shape_of(self, actor: Track) -> Params:
        """An actor's Gaussians, in the frame of its box."""
        cast = self._with_body(actor)
        own = cast.gaussians.body_ids == cast.bodies[actor.id]
        if not own.any():
            raise SimulationError(f"The sensors saw nothing of the actor '{actor.id}', so it cannot be copied.")
        return {name: values.detach()[own] for name, values in cast.gaussians.params.items()}

    def add(self, track: Track, shape: Params, like: str | None = None) -> "Cast":
        """`like` names the actor of this cast whose changes of shape it shares."""
        params = {name: torch.cat([values.detach(), shape[name]]) for name, values in self.gaussians.params.items()}
        ids, own = self.gaussians.body_ids, range(1 + len(self.scene.recording.actors))
        original = [*own, *self.originals][self.bodies.get(like or "", 0)]
        return self._grown(track, params, torch.cat([ids, ids.new_full((len(shape["means"]),), self.size)]), original)

    @torch.no_grad()
    def _with_body(self, actor: Track) -> "Cast":
        """Cuts a parked object out of the static world."""
        if actor.id in self.bodies:
            return self
        params, ids = {name: p.detach() for name, p in self.gaussians.params.items()}, self.gaussians.body_ids
        means, quats, box = params["means"], params["quats"], actor.trajectory.world_from_body[0]
        local = (means - means.new_tensor(box[:3, 3])) @ means.new_tensor(box[:3, :3])
        inside = _in_box(local, actor.size) & (ids == 0)
        unturn = quats.new_tensor(np.roll(Rotation.from_matrix(box[:3, :3].T).as_quat(), 1))
        params["means"], params["quats"] = local.where(inside[:, None], means), quats.clone()
        params["quats"][inside] = quaternion_product(unturn[None], quats[inside])
        return self._grown(actor, params, ids.masked_fill(inside, self.size))

    def _grown(self, track: Track, params: Params, body_ids: Tensor, original: int = 0) -> "Cast":
        gaussians, originals = Gaussians(params, body_ids), (*self.originals, original)
        gaussians.prepare_culling()
        bound = None if self.scene.deformation is None else self.scene.deformation.bind(body_ids, originals)
        bodies, edited = {**self.bodies, track.id: self.size}, {**self.edited, self.size: track}
        return Cast(self.scene, gaussians, bodies, edited, originals, bound)


def _in_box(points: Tensor, size: tuple[float, float, float]) -> Bool[Tensor, " N"]:
    half = points.new_tensor(size) / 2
    return (points.abs() <= half + PADDING).all(dim=1) & (points[:, 2] > CLEARANCE - half[2])
