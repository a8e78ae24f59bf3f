"""The batches behind the paper's tables, as a batch file would hold them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from splatad_ns.batch.paper import ARGOVERSE2, FULL, NUSCENES, PANDASET

PARSERS = {PANDASET: "pandaset", ARGOVERSE2: "argoverse2", NUSCENES: "nuscenes"}
SEQUENCES = {
    PANDASET: ("001", "011", "016", "028", "053", "063", "084", "106", "123", "158"),
    ARGOVERSE2: (
        "05fa5048-f355-3274-b565-c0ddc547b315",
        "0b86f508-5df9-4a46-bc59-5b9536dbde9f",
        "185d3943-dd15-397a-8b2e-69cd86628fb7",
        "25e5c600-36fe-3245-9cc0-40ef91620c22",
        "27be7d34-ecb4-377b-8477-ccfd7cf4d0bc",
        "280269f9-6111-311d-b351-ce9f63f88c81",
        "2f2321d2-7912-3567-a789-25e46a145bda",
        "3bffdcff-c3a7-38b6-a0f2-64196d130958",
        "44adf4c4-6064-362f-94d3-323ed42cfda9",
        "5589de60-1727-3e3f-9423-33437fc5da4b",
    ),
    # Not confirmed against the paper's appendix.
    NUSCENES: tuple(f"scene-{number:04d}" for number in (39, 54, 61, 66, 104, 108, 122, 176, 180, 193)),
}
SHIFTED_LEFT = ("001", "028", "063", "084", "106", "123", "158")
"""In all other sequences the free lane is on the right."""

ABLATIONS = {
    FULL: "",
    "No camera rolling shutter": "--pipeline.model.scene.camera-rolling-shutter False",
    "MLP in place of the CNN": "--pipeline.model.scene.camera-decoder mlp",
    "No antialiasing": "--pipeline.model.scene.antialiasing False",
    "No sensor embeddings": "--pipeline.model.scene.sensor-embeddings False",
    "No velocity optimisation": "--pipeline.model.training.optimize-velocities False",
    "No lidar rolling shutter": "--pipeline.model.scene.lidar-rolling-shutter False",
    "No MCMC": "--pipeline.model.training.densification.strategy adaptive "
    "--pipeline.model.training.seeding.opacity 0.1 --pipeline.model.training.seeding.scale 1.0",
    "Expected range in place of median": "--pipeline.model.scene.lidar-range expected",
}
AS_RELEASED = (
    "--max-num-iterations 30000 --pipeline.model.recipe paper "
    "--pipeline.model.scene.half-precision False --pipeline.datamanager.paper-split True"
)
ALL_FRAMES = "--pipeline.datamanager.hold-out-every 0 --pipeline.model.training.optimize-capture-poses True"

PRESETS = {
    "novel-view": [{"name": FULL, "paper": FULL}],
    "reconstruction": [{"name": "All frames", "paper": FULL, "train": ALL_FRAMES}],
    "extrapolation": [{"name": FULL, "paper": FULL, "evaluate": "--extrapolation"}],
    "ablations": [{"name": row, "paper": row, "train": flags} for row, flags in ABLATIONS.items()],
}


def preset(name: str, roots: Mapping[str, Path]) -> dict[str, Any]:
    """The batch behind one of the paper's tables, on the datasets whose folders `roots` gives."""
    logs = [
        {
            "name": f"{PARSERS[dataset]}-{sequence}",
            "dataset": dataset,
            "data": str(root),
            "sequence": sequence,
            "parser": f"{PARSERS[dataset]}-data --paper-drops True",
            "evaluate": f"--side {'left' if sequence in SHIFTED_LEFT else 'right'}",
        }
        for dataset, root in roots.items()
        for sequence in SEQUENCES[dataset]
    ]
    flags = {"train": AS_RELEASED, "evaluate": "--no-reconstruction"}
    return {"method": "splatad", **flags, "logs": logs, "variants": PRESETS[name]}
