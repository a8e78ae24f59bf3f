"""The paper's six settings off the recorded path, where there is no truth: renders are compared with real images
as two sets."""

import functools
import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import UInt8

from splatad_ns.drive.log import ImageCapture
from splatad_ns.evaluation.frechet import Describe, frechet_distance
from splatad_ns.evaluation.scoring import Progress
from splatad_ns.simulation import Simulator

ACTOR_YAW, ACTOR_SHIFT = 0.5, 2.0


def settings(simulator: Simulator, leftward: bool) -> dict[str, list[Simulator]]:
    """The edited simulators of each setting. Moving actors, if there are any, are rotated and shifted both ways."""
    actors, sign = [track.id for track in simulator.recording.actors], 1 if leftward else -1

    def all_moved(**move: float) -> Simulator:
        return functools.reduce(lambda edited, actor: edited.move_actor(actor, **move), actors, simulator)

    found = {f"lane_{metres}m": [simulator.shift_ego(left=sign * metres)] for metres in (0, 2, 3)}
    found["up_1m"] = [simulator.shift_ego(up=1)]
    if actors:
        found["actors_rotated"] = [all_moved(yaw=way * ACTOR_YAW) for way in (1, -1)]
        found["actors_moved"] = [all_moved(left=way * ACTOR_SHIFT) for way in (1, -1)]
    return found


def rendered(simulator: Simulator, image: ImageCapture) -> UInt8[np.ndarray, "H W 3"]:
    """What a recorded image's camera sees in a simulator at that time, at the image's size and under its mask."""
    camera = simulator.cameras[image.sensor.name].with_lens(image.sensor.lens)
    return _masked(
        simulator.render_camera(replace(camera, readout_time=image.sensor.readout_time), image.time).rgb, image
    )


def distances(
    edited: dict[str, list[Simulator]], images: Sequence[ImageCapture], describe: Describe, progress: Progress = iter
) -> dict[str, float]:
    """The Fréchet distance between the real images and each setting's renders at their times."""
    if len(images) < 2:
        warnings.warn("The Fréchet distance is left out: it needs two images or more.", stacklevel=1)
        return {}
    real, made = [], {name: list[np.ndarray]() for name in edited}
    for image in progress(images):
        real.append(describe(_masked(image.load(), image)))
        for name, simulators in edited.items():
            made[name] += [describe(rendered(simulator, image)) for simulator in simulators]
    if len(real) < len(real[0]):
        warnings.warn(
            f"{len(real)} images are too few for a Fréchet distance on {len(real[0])} features to mean much. "
            "Compare it only with that of another scene on the same images.",
            stacklevel=1,
        )
    return {name: frechet_distance(np.stack(real), np.stack(features)) for name, features in made.items()}


def _masked(pixels: UInt8[np.ndarray, "H W 3"], image: ImageCapture) -> UInt8[np.ndarray, "H W 3"]:
    return pixels if image.mask is None else pixels * image.mask[..., None]
