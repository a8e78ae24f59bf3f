"""Files as other programs write them."""

import numpy as np
import plyfile
from numpy.lib.recfunctions import unstructured_to_structured

HARMONIC = 0.28209479


def ball(count=3000, degree=0, up=(0, -1, 0), radius=1.0):
    """The columns of a grey ball whose upper half is red."""
    means = np.random.default_rng(0).normal(size=(count, 3))
    means /= np.linalg.norm(means, axis=1, keepdims=True)
    colours = np.where((means @ up > 0)[:, None], (0.9, 0.1, 0.1), 0.5)
    columns = dict(zip("xyz", radius * means.T, strict=True))
    columns |= {f"f_dc_{i}": (colours[:, i] - 0.5) / HARMONIC for i in range(3)}
    columns |= {f"f_rest_{i}": 0 for i in range(3 * degree * (degree + 2))}
    columns |= {"opacity": 3, **{f"scale_{i}": np.log(0.04 * radius) for i in range(3)}}
    columns |= {f"rot_{i}": value for i, value in enumerate((0.5, 0.5, -0.5, 0.5))}
    return {name: np.broadcast_to(values, count) for name, values in columns.items()}


def write_ply(path, columns, dtype="f4", **options):
    rows = unstructured_to_structured(np.column_stack(list(columns.values())).astype(dtype), names=list(columns))
    plyfile.PlyData([plyfile.PlyElement.describe(rows, "vertex")], **options).write(path)
    return path


def write_splat(path, columns):
    def table(prefix, count):
        return np.column_stack([columns[f"{prefix}_{i}"] for i in range(count)])

    floats = np.column_stack([*(columns[axis] for axis in "xyz"), np.exp(table("scale", 3))]).astype("<f4")
    colours = np.column_stack([0.5 + HARMONIC * table("f_dc", 3), 1 / (1 + np.exp(-columns["opacity"]))])
    small = np.column_stack([255 * colours, 128 + 128 * table("rot", 4)]).round().astype("u1")
    path.write_bytes(np.column_stack([floats.view("u1"), small]).tobytes())
    return path
