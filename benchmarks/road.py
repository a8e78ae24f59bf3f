"""How far `Road` lies from the ground returns of a run's held-out sweeps, by their distance from the path. On the
built-in drive those returns are cast on the true ground.

python benchmarks/road.py RUN
"""

from pathlib import Path

import numpy as np
import tyro
from scipy.spatial import KDTree

from splatad_ns.cli.terminal import say, show_table
from splatad_ns.drive.ground import Ground, low_points
from splatad_ns.drive.motion import deskewed_returns
from splatad_ns.geometry.voxels import voxel_downsample
from splatad_ns.plugin.config_file import data_of
from splatad_ns.simulation import Simulator
from splatad_ns.simulation.road import Road

BANDS = {"on the path": (0, 2), "in the next lanes": (2, 6), "6 to 15 m away": (6, 15), "15 to 40 m away": (15, 40)}


def main(run: Path, /) -> None:
    """Print the road's height less that of the returns, in centimetres.

    Args:
        run: A run's folder.
    """
    simulator = Simulator.load(run)
    held_out = data_of(run, simulator.scene.recording).scored
    road, ground = Road.of(simulator), Ground.of(held_out, held_out.tracks)
    assert ground, "the held-out sweeps show no ground"
    points = np.concatenate([low_points(deskewed_returns(sweep, held_out.ego)[0]) for sweep in held_out.sweeps])
    points = points[np.isfinite(ground.height_at(points[:, :2], smooth_only=True))]
    points = points[voxel_downsample(points * (1, 1, 0), 0.5)[0]]
    path = simulator.ego.at(np.linspace(*simulator.span, 1000))[:, :2, 3]
    away, errors = KDTree(path).query(points[:, :2])[0], 100 * (road.heights(points[:, :2]) - points[:, 2])
    rows = []
    for name, (near, far) in BANDS.items():
        band = errors[(away >= near) & (away < far)]
        figures = np.median(band), *np.quantile(np.abs(band), [0.5, 0.95])
        rows.append([name, str(len(band)), *(f"{each:.1f}" for each in figures)])
    show_table("Centimetres above the returns", ["", "Returns", "Bias", "Median error", "95th percentile"], rows)
    say(f"The scene shows the ground at {road.seen(points[away < 40, :2]).mean():.0%} of them.")


if __name__ == "__main__":
    tyro.cli(main)
