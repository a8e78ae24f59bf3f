"""Measures the memory and the CPU time of opening one scene in generated tables of nuScenes trainval's size."""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from splatad_ns.dataparsers import hdl32e
from splatad_ns.dataparsers.nuscenes import CAMERAS, LIDAR, NuScenes

SCENES, SAMPLES, FILES, INSTANCES, BOXES = 850, 34_149, 2_631_083, 64_386, 1_166_187
"""The rows of trainval's tables. Each file has a row in sample_data and one in ego_pose."""
RADARS = ("RADAR_FRONT", "RADAR_FRONT_LEFT", "RADAR_FRONT_RIGHT", "RADAR_BACK_LEFT", "RADAR_BACK_RIGHT")
CHANNELS = (*CAMERAS, LIDAR, *RADARS)
START, SCENE_MICROSECONDS = 1_532_402_927_000_000, 20_000_000
ROTATION = [0.5720320374256816, -0.001697776856020025, 0.011798001963230803, -0.8201446658133225]


def token(number: int) -> str:
    return f"{number:032x}"


def share(total: int, scene: int) -> range:
    """A scene's rows in a table of this many."""
    return range(total * scene // SCENES, total * (scene + 1) // SCENES)


def rows_of(total: int, scenes: range) -> Iterator[tuple[int, int, int, int]]:
    """Each row's number, scene, keyframe and timestamp. A scene's rows are spread evenly over its time."""
    for scene in scenes:
        rows, samples = share(total, scene), share(SAMPLES, scene)
        for place, row in enumerate(rows):
            time = START + scene * SCENE_MICROSECONDS + place * SCENE_MICROSECONDS // len(rows)
            yield row, scene, samples[place * len(samples) // len(rows)], time


def file_name(row: int, time: int) -> str:
    channel = CHANNELS[row % len(CHANNELS)]
    suffix = "jpg" if channel in CAMERAS else "pcd.bin"
    return f"sweeps/{channel}/n015-2018-07-24-11-22-45+0800__{channel}__{time}.{suffix}"


def write_table(path: Path, example: dict[str, Any], values: Iterable[tuple[Any, ...]]) -> None:
    """Laid out as the published tables are. Filling in the example's %d and %032x is far quicker than encoding."""
    template = json.dumps(example, indent=0).replace('"%d"', "%d")
    rows = map(template.__mod__, values)
    with path.open("w") as file:
        file.write(f"[\n{next(rows)}")
        file.writelines(map(",\n".__add__, rows))
        file.write("\n]")


def write_tables(folder: Path, scenes: range) -> None:
    def write(table: str, values: Iterable[tuple[Any, ...]], **example: Any) -> None:
        write_table(folder / f"{table}.json", {"token": "%032x", **example}, values)

    link, links, sensors = "%032x", {"prev": token(0), "next": token(0)}, range(len(CHANNELS))
    pose = {"rotation": ROTATION, "translation": [411.41997584800345, 1181.197177405937, 0.0]}
    folder.mkdir()
    write("scene", ((scene, scene) for scene in scenes), name="scene-%04d")
    write("sensor", enumerate(CHANNELS), channel="%s")
    write("category", [(0,)], name="vehicle.car")
    write("instance", ((row,) for row, *_ in rows_of(INSTANCES, scenes)), category_token=token(0))
    write("sample", ((n, time, s) for n, s, _, time in rows_of(SAMPLES, scenes)), timestamp="%d", scene_token=link)
    write("ego_pose", ((row, time) for row, _, _, time in rows_of(FILES, scenes)), timestamp="%d", **pose)
    write(
        "calibrated_sensor",
        ((scene * len(sensors) + sensor, sensor) for scene in scenes for sensor in sensors),
        sensor_token=link,
        translation=[1.0, 0.0, 1.5],
        rotation=ROTATION,
        camera_intrinsic=[[1266.4, 0.0, 816.3], [0.0, 1266.4, 491.5], [0.0, 0.0, 1.0]],
    )
    write(
        "sample_data",
        (
            (row, sample, row, scene * len(sensors) + row % len(sensors), time, file_name(row, time))
            for row, scene, sample, time in rows_of(FILES, scenes)
        ),
        **dict.fromkeys(("sample_token", "ego_pose_token", "calibrated_sensor_token"), link),
        **{"timestamp": "%d", "fileformat": "jpg", "is_key_frame": False, "height": 900, "width": 1600},
        filename="%s",
        **links,
    )
    instances = [share(INSTANCES, scene) for scene in range(SCENES)]
    write(
        "sample_annotation",
        ((row, sample, instances[s][row % len(instances[s])]) for row, s, sample, _ in rows_of(BOXES, scenes)),
        **{"sample_token": link, "instance_token": link, "visibility_token": "4", "attribute_tokens": [token(0)]},
        **{"translation": [373.256, 1130.419, 0.8], "size": [1.9, 4.6, 1.7], "rotation": ROTATION},
        **links,
        **{"num_lidar_pts": 100, "num_radar_pts": 2},
    )


def write_sensor_files(root: Path, scene: int) -> None:
    """Every file of the scene is a link to one image or one sweep."""
    Image.new("RGB", (1600, 900)).save(root / "image.jpg")
    azimuths, rings = np.meshgrid(np.linspace(np.pi, -np.pi, 1084), np.arange(hdl32e.RINGS), indexing="ij")
    points = [10 * np.cos(azimuths), 10 * np.sin(azimuths), 10 * np.tan(hdl32e.ELEVATIONS)[rings]]
    np.stack([*points, rings, rings], axis=-1).astype("<f4").tofile(root / "sweep.bin")
    for row, _, _, time in rows_of(FILES, range(scene, scene + 1)):
        path = root / file_name(row, time)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(root / ("image.jpg" if path.suffix == ".jpg" else "sweep.bin"))


def open_scene(root: Path, name: str) -> None:
    log = NuScenes(root, name).read()
    usage = resource.getrusage(resource.RUSAGE_SELF)
    print(f"{log.name}: {len(log.images)} images, {len(log.sweeps)} sweeps, {len(log.tracks)} tracks")
    print(f"Peak RSS {usage.ru_maxrss * 1024 / 1e9:.2f} GB, CPU time {usage.ru_utime + usage.ru_stime:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=SCENES, help="all 850 need 2.5 GB in the temporary folder")
    parser.add_argument("--open", nargs=2, metavar=("ROOT", "SCENE"), help="measure on these tables, and generate none")
    options = parser.parse_args()
    if options.open:
        open_scene(Path(options.open[0]), options.open[1])
        return
    with tempfile.TemporaryDirectory() as folder:
        root, last = Path(folder), options.scenes - 1  # the last scene is the slowest to find
        write_tables(root / "v1.0-trainval", range(options.scenes))
        write_sensor_files(root, last)
        print(f"Tables: {sum(path.stat().st_size for path in root.glob('*/*.json')) / 1e9:.2f} GB", flush=True)
        subprocess.run([sys.executable, __file__, "--open", folder, f"scene-{last:04d}"], check=True)


if __name__ == "__main__":
    main()
