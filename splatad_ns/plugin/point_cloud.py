"""`ns-export pointcloud`: the surfaces that the training cameras saw, with their colours and normals.

nerfstudio's own asks the model about single rays until it has enough points, which splats cannot answer.
"""

import functools
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import open3d
import torch
from jaxtyping import Float
from nerfstudio.data.scene_box import OrientedBox
from nerfstudio.scripts.exporter import ExportPointCloud
from nerfstudio.utils.rich_utils import CONSOLE
from numpy.lib.recfunctions import unstructured_to_structured
from plyfile import PlyData, PlyElement
from rich.progress import track
from torch import Tensor

from splatad_ns.formats.outputs import replacing
from splatad_ns.lighting.settings import Lighting
from splatad_ns.plugin.messages import RunError, say
from splatad_ns.scene.scene import Scene
from splatad_ns.simulation import Simulator

FILE_NAME = "point_cloud.ply"
COLUMNS = np.dtype(
    {
        "names": ["x", "y", "z", "nx", "ny", "nz", "red", "green", "blue"],
        "formats": 3 * ["f8"] + 3 * ["f4"] + 3 * ["u1"],
    }
)
NEIGHBOURS = 20
"""Of a point, by whose mean distance it is an outlier."""
OUTPUTS = {"rgb": ("rgb",), "depth": ("depth",), "normal": ("normals", "normal")}
"""The values that each --*-output-name may have."""


def export_point_cloud(scene: Scene, options: ExportPointCloud) -> None:
    """Writes the PLY of `ns-export pointcloud`, from the depth that the training cameras render."""
    _check(options)
    rows = _sample(scene, options).double().numpy()
    if not len(rows):
        raise RunError("The cameras saw no surface there. Give a crop box in the scene's frame, or train for longer.")
    points, colours, normals, sights = (np.ascontiguousarray(part) for part in np.split(rows, 4, axis=1))
    vectors = open3d.utility.Vector3dVector
    cloud = open3d.geometry.PointCloud(vectors(points))
    if options.normal_method == "open3d":
        cloud.estimate_normals()
        normals = np.array(cloud.normals)
    if options.reorient_normals:
        normals[(normals * sights).sum(axis=1) > 0] *= -1
    cloud.colors, cloud.normals = vectors(colours), vectors(normals)
    if options.remove_outliers and len(points) > NEIGHBOURS:
        cloud, _ = cloud.remove_statistical_outlier(NEIGHBOURS, options.std_ratio)
    if options.save_world_frame:
        cloud.translate(scene.recording.origin.position)
    _write(path := options.output_dir / FILE_NAME, cloud)
    say(f"Wrote {len(cloud.points):,} points: {path}")


def _write(path: Path, cloud: open3d.geometry.PointCloud) -> None:
    """Positions are doubles, since a dataset's own may be millions of metres."""
    table = np.hstack([cloud.points, cloud.normals, np.round(255 * np.asarray(cloud.colors))])
    with replacing(path) as draft:
        PlyData([PlyElement.describe(unstructured_to_structured(table, COLUMNS), "vertex")]).write(draft)


def _check(options: ExportPointCloud) -> None:
    if options.num_points < 1 or not 0 < options.std_ratio < math.inf:
        raise RunError("--num-points and --std-ratio must be above 0.")
    for kind, names in OUTPUTS.items():
        if (given := getattr(options, f"{kind}_output_name")) not in names:
            raise RunError(f"--{kind}-output-name is {given}, and the cloud is made of {names[0]}. Leave it out.")


def _sample(scene: Scene, options: ExportPointCloud) -> Float[Tensor, "N 12"]:
    """At most `num_points` of the pixels within the crop box, each as likely as any other."""
    box = None
    if options.obb_center and options.obb_rotation and options.obb_scale:
        box = OrientedBox.from_params(options.obb_center, options.obb_rotation, options.obb_scale)
    generator, kept, lots = torch.Generator().manual_seed(0), torch.empty(0, 12), torch.empty(0)
    for rows in _surfaces(scene):
        rows = rows if box is None else rows[box.within(rows[:, :3])]
        lots = torch.cat([lots, torch.rand(len(rows), generator=generator)])
        lots, drawn = lots.topk(min(options.num_points, len(lots)), sorted=False)
        kept = torch.cat([kept, rows])[drawn]
    return kept


@torch.no_grad()
def _surfaces(scene: Scene) -> Iterator[Float[Tensor, "N 12"]]:
    """For each training image, its pixels' points, colours, normals and lines of sight. Moving actors are left out,
    as they would be smeared along their paths."""
    simulator = functools.reduce(Simulator.remove_actor, (each.id for each in scene.recording.actors), Simulator(scene))
    cameras = {camera.name: camera for camera in scene.recording.cameras}
    images = [capture for capture in scene.recording.captures if capture.sensor in cameras]
    for capture in track(images, "Rendering the points", console=CONSOLE, transient=True):
        camera, viewpoint = cameras[capture.sensor], scene.rig.viewpoint(capture.sensor, capture.time, capture.frame)
        image = simulator.frame(camera, viewpoint)
        gbuffer = image.gbuffer(Lighting())
        points, normals = gbuffer.points.permute(1, 2, 0), gbuffer.normal_image()
        solid = (image.depth > 0) & (image.alpha > 0.5) & normals.any(dim=-1)
        yield torch.cat([points, image.rgb, normals, points - viewpoint.motion.position], dim=-1)[solid].cpu()
