"""What `ns-export` is given of the scene."""

import functools

from splatad_ns.formats.splat_file import Snapshot
from splatad_ns.plugin.messages import say
from splatad_ns.scene.scene import Scene


@functools.lru_cache(1)
def exported(scene: Scene, steps_taken: int) -> Snapshot:
    """The Gaussians at the start of the drive, with the decoder's colour baked in. The exporter asks once for each
    column, so the answer is kept until training takes a step."""
    from splatad_ns.simulation.baking import bake  # the simulator would slow `ns-train --help`

    say("Baking the decoder's colours into the Gaussians")
    baked = bake(scene)
    if (fidelity := baked.fidelity()) is not None:
        say(f"PSNR against the scene's own render: {fidelity:.2f} dB")
    return baked.snapshot()
