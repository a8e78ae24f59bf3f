"""The street's camera with the sun and two headlights, all of which cast shadows."""

import itertools
from collections.abc import Callable

from splatad_ns.benchmark.workloads import Case, work_of
from splatad_ns.drive.log import DriveLog
from splatad_ns.scene.scene import Scene
from splatad_ns.simulation import Directional, Lighting, Simulator

LIGHTING = Lighting(recorded=0, ambient=(0.2, 0.2, 0.2), sun=Directional(), headlights="ego")
FRAME_TIME = 0.1


def lit_case(scene: Scene, log: DriveLog) -> Case:
    """The benchmark's case of a lit camera that drives through a scene, with its unlit twin."""
    scene.gaussians.prepare_culling()
    simulator, (image,) = Simulator(scene), log.images
    lit, unlit = (
        driving(each, image.sensor.name, image.time) for each in (simulator.with_lighting(LIGHTING), simulator)
    )
    return Case("street lit", lit, work_of(scene, image), unlit=unlit)


def driving(simulator: Simulator, camera: str, start: float) -> Callable[[], object]:
    """A function that renders the next frame at each call. A repeated frame would find its shadow maps cached."""
    frames, length = itertools.count(), simulator.span[1] - start
    return lambda: simulator.render_camera(camera, start + next(frames) * FRAME_TIME % length)
