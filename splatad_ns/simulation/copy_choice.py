"""Which actor of a label makes the best copy."""

import math
from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch.nn.functional import normalize

from splatad_ns.drive.log import Track
from splatad_ns.errors import SimulationError
from splatad_ns.geometry.motion import on_host
from splatad_ns.lighting.normals import Ellipsoids
from splatad_ns.scene.scene import Scene
from splatad_ns.sensors import Camera, Lidar
from splatad_ns.simulation.arguments import look_up
from splatad_ns.simulation.labels.coverage import FINEST, FIRST, FOOTPRINT, LAST, SIDES, Sightings
from splatad_ns.simulation.labels.instances import in_parked
from splatad_ns.simulation.simulator import Simulator
from splatad_ns.simulation.stage import Stage

CELLS = 8
"""Along each edge of a side of a box."""
ANGLE = math.radians(50)
"""From a side's normal, at which a view of it counts 1/e."""
DEPTH = 0.4
"""The share of a box, from one side inwards, whose Gaussians make that side."""

_SCORES: "WeakKeyDictionary[Stage, list[tuple[str, dict[str, float]]]]" = WeakKeyDictionary()


def best_seen(simulator: Simulator, label: str, sides: Sequence[str] = tuple(SIDES)) -> str:
    """The track id of the recorded actor with this label, in any case, whose `sides` training saw most wholly, squarely
    and finely. The first call for a scene renders its training captures again."""
    recording, wanted = simulator.recording, label.strip().casefold()
    tracks = [track for track in (*recording.actors, *recording.parked) if track.id in simulator.actors]
    if not (labelled := [track.id for track in tracks if track.label.casefold() == wanted]):
        known = ", ".join(sorted({track.label for track in tracks})) or "none"
        raise SimulationError(f"No actor has the label '{label}'. The known ones are: {known}.")
    if simulator.stage not in _SCORES:
        _SCORES[simulator.stage] = [each for scene in simulator.stage.scenes() for each in _scores(scene).items()]
    totals = dict.fromkeys(labelled, 0.0)
    for name, scores in _SCORES[simulator.stage]:
        if name in totals:
            totals[name] = max(totals[name], sum(math.sqrt(look_up(scores, side, "side")) for side in sides))
    if not totals[best := max(totals, key=totals.__getitem__)]:
        sensors = "cameras" if recording.cameras else "lidars"
        raise SimulationError(f"The {sensors} saw nothing of any actor with the label '{label}'. Give another.")
    return best


@torch.no_grad()
def _scores(scene: Scene) -> dict[str, dict[str, float]]:
    """By track id and side."""
    recording, params, bodies = scene.recording, scene.gaussians.params, scene.gaussians.body_ids
    table = Sightings.of(scene, Camera if recording.cameras else Lidar).table
    shown, scores = table[:, FOOTPRINT].isfinite(), {}
    for body, track in enumerate((*recording.actors, *recording.parked), 1):
        if body <= len(recording.actors):
            rows, means, box_from_body = bodies == body, params["means"], np.eye(3)
        else:
            inside, means = in_parked(params["means"], track)
            rows, box_from_body = inside & (bodies == 0), track.trajectory.world_from_body[0, :3, :3].T
        rows = rows & shown
        shapes, known = Ellipsoids(normalize(params["quats"][rows]).T, table.new_ones(3, 1), None), table[rows].T
        views = torch.stack([shapes.from_own_axes(known[moment]) for moment in (FIRST, FINEST, LAST)])
        seen = on_host(means[rows]).numpy(), box_from_body @ on_host(views).numpy(), on_host(known[FOOTPRINT]).numpy()
        scores[track.id] = {side: _score(track, np.array(normal), *seen) for side, normal in SIDES.items()}
    return scores


def _score(track: Track, normal: np.ndarray, means: np.ndarray, views: np.ndarray, footprints: np.ndarray) -> float:
    """The mean over a side's cells of the rays per metre that met each, less for a slanting view. A hole counts 0."""
    shares = means / np.maximum(track.size, 1e-3) + 0.5
    outer = (shares - 0.5) @ normal > 0.5 - DEPTH
    angles = np.arccos((normal @ views).max(axis=0).clip(-1, 1))
    cells = (shares[outer][:, normal == 0] * CELLS).astype(int).clip(0, CELLS - 1)
    best = np.zeros((CELLS, CELLS))
    np.maximum.at(best, tuple(cells.T), (np.exp(-((angles / ANGLE) ** 2)) / footprints.clip(min=1e-3))[outer])
    return float(np.sqrt(best).mean() ** 2)
