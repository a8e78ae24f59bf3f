"""`splatad terrain`."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from tyro import conf

from splatad_ns.cli.terminal import (
    CommandError,
    choose_device,
    collected_warnings,
    note,
    progress,
    say,
    stopping_in_one_line,
)
from splatad_ns.errors import needing_extra
from splatad_ns.formats.outputs import claim_file

if TYPE_CHECKING:
    import numpy as np

STILLS, VIDEO = (".png", ".jpg", ".jpeg"), ".mp4"
MOST_SAMPLES, MOST_FRAMES = 2**25, 100_000


@dataclass(frozen=True)
class Build:
    """Turn aerial lidar into a terrain file."""

    tiles: conf.Positional[list[Path]]
    """LAS or LAZ files, or folders of them."""
    output: Path
    """The terrain file to write, such as town.safetensors. Only an earlier terrain is replaced."""
    orthophoto: Path | None = None
    """A GeoTIFF, or any picture with a world file. Where it ends, the points or their classes give the colours."""
    spacing: float = 1.0
    """Metres between the points that are kept."""
    crs: str | None = None
    """The tiles' projection, such as EPSG:2154, in place of their own. `local` stands for plain metres."""

    def run(self) -> None:
        """Builds and saves the terrain, and prints what it holds."""
        from splatad_ns.terrain.file import holds_terrain, save_terrain  # PyTorch would slow the other verbs

        if self.output.exists() and not holds_terrain(self.output):
            raise CommandError(f"{self.output} exists and is no terrain. Give another name, so that it is not lost.")
        with needing_extra("terrain", "Aerial lidar"):
            from splatad_ns.terrain.build.build import build_terrain
        with collected_warnings() as notes:
            terrain = build_terrain(self.tiles, self.orthophoto, self.spacing, self.crs)
        save_terrain(terrain, self.output)
        note(*notes)
        (width, depth, _), (x, y) = terrain.bounds.diff(dim=0)[0].tolist(), terrain.frame.middle
        place = f"latitude {y:.6f}, longitude {x:.6f}" if terrain.frame.crs else f"x = {x:.0f}, y = {y:.0f}"
        say(f"Built {width:.0f} by {depth:.0f} m about {place}: {self.output}")
        say("Packets: " + ", ".join(f"{n:,} {kind.name.lower()}" for kind, n in terrain.counts().items() if n))


@dataclass(frozen=True)
class Render:
    """Render a still or a fly-through of a terrain."""

    file: conf.Positional[Path]
    """A terrain file."""
    output: Path
    """A .png or .jpg of the route's start, or an .mp4 of the whole route."""
    route: tuple[float, ...] = ()
    """X Y X Y …, in metres east and north of the terrain's middle. By default, a clear stretch of road."""
    eye: float = 1.7
    """Metres above the ground."""
    yaw_deg: float | None = None
    """Where the camera looks, to the left of east. By default along the route, or north from a single place."""
    pitch_deg: float = 0.0
    """Downwards."""
    width: int = 1280
    """Pixels."""
    height: int = 720
    """Pixels."""
    fov_deg: float = 75.0
    """From left to right."""
    samples: Literal[1, 2, 3, 4] = 2
    """Rays along each side of a pixel."""
    speed: float = 5.0
    """Metres per second."""
    rate: float = 30.0
    """Frames a second."""
    wind: tuple[float, float] = (3.0, 1.0)
    """Metres per second, east and north. It has its full effect at 10."""
    view_distance: float = 2000.0
    """Metres."""
    lighting: str | None = None
    """dusk, night, or a scenario from which to take it. By default, a clear day."""
    beside: tuple[Path, ...] = ()
    """The tiles from which it was built, to draw their downsampled points on the left."""
    crs: str | None = None
    """The projection of those, if `build` needed it."""
    device: Literal["cpu", "cuda"] | None = None
    """By default, a CUDA GPU if there is one."""

    def run(self) -> None:
        """Checks the flags, and writes the still or the video."""
        self._check()
        from PIL import Image

        from splatad_ns.formats.outputs import replacing
        from splatad_ns.formats.video import video

        count, frames = self._frames()
        suffix = self.output.suffix.lower()
        with replacing(self.output) as draft:
            if suffix == VIDEO:
                with video(draft, self.width * (1 + bool(self.beside)), self.height, self.rate) as add:
                    for frame in progress("Rendering")(frames, count):
                        add(frame)
            else:
                Image.fromarray(next(frames)).save(draft, Image.registered_extensions()[suffix], quality=92)
        say(f"Rendered {self.output}")

    def _check(self) -> None:
        if self.output.suffix.lower() not in (*STILLS, VIDEO):
            raise CommandError(f"--output {self.output} must end in .png, .jpg or .mp4.")
        if len(self.route) % 2:
            raise CommandError(f"--route has {len(self.route)} numbers. Give an x and a y for each place.")
        numbers = *self.route, *self.wind, self.eye, self.yaw_deg or 0, self.pitch_deg
        if not all(abs(value) < 1e7 for value in numbers):
            raise CommandError("--route, --wind, --eye and the angles must be finite, and under ten million.")
        if min(self.width, self.height) < 2 or self.width * self.height * self.samples**2 > MOST_SAMPLES:
            raise CommandError(f"--width and --height must be at least 2, and give at most {MOST_SAMPLES:,} samples.")
        if not (0 < self.fov_deg < 180 and 0.01 <= self.rate <= 1000):
            raise CommandError("--fov-deg must be between 0 and 180, and --rate from 0.01 to 1000.")
        if not (1e-3 <= self.speed < math.inf and 1 <= self.view_distance < math.inf):
            raise CommandError("--speed must be at least 0.001, and --view-distance at least 1.")

    def _frames(self) -> tuple[int, Iterator["np.ndarray"]]:
        import numpy as np

        from splatad_ns.render.relight import passes_without_vehicle
        from splatad_ns.simulation.scenario import lighting_named
        from splatad_ns.terrain.file import load_terrain
        from splatad_ns.terrain.picture import History, render
        from splatad_ns.terrain.placed import Placed
        from splatad_ns.terrain.tour import Lens, Route, open_walk

        terrain, step = load_terrain(self.file, choose_device(self.device)), self.speed / self.rate
        placed, history = Placed(terrain, wind=self.wind, view_distance=self.view_distance), History()
        lighting = lighting_named(self.lighting) if self.lighting else None
        passes_without_vehicle(lighting, "A terrain")  # which refuses it before anything is written
        route = Route.through(placed, np.reshape(self.route, (-1, 2)) if self.route else open_walk(placed), self.eye)
        if self.output.suffix.lower() == VIDEO and not 1 < route.count(step) <= MOST_FRAMES:
            raise CommandError(
                f"The route gives {route.count(step):,} frame(s), and a video needs 2 to {MOST_FRAMES:,}. "
                "Give two or more places, or another --speed."
            )
        if self.beside:
            with needing_extra("terrain", "Aerial lidar"):
                from splatad_ns.terrain.build.build import read_points
                from splatad_ns.terrain.build.dots import dots
                from splatad_ns.terrain.build.tiles import open_tiles
            tiles = open_tiles(self.beside, self.crs if terrain.frame.crs else "local")
            points = read_points(tiles, terrain.frame, terrain.spacing)

        def frames() -> Iterator[np.ndarray]:
            lens = Lens(self.width, self.height, self.fov_deg)
            for number, camera in enumerate(route.cameras(lens, step, self.yaw_deg, self.pitch_deg)):
                picture = render(placed, camera, number / self.rate, lighting, self.samples, history).cpu().numpy()
                picture = np.hstack([dots(points, camera), picture]) if self.beside else picture
                yield (255 * picture).round().astype(np.uint8)

        return route.count(step), frames()


@dataclass(frozen=True)
class Scan:
    """Write an aerial scan of the built-in drive's street, to be built with --crs local."""

    output: Path
    """A new .las or .laz file."""
    seed: int = 0
    """That of the drive."""
    harsh: bool = False
    """Scan the harsh drive's street, with its tall trees and low sun."""

    def run(self) -> None:
        """Scans the street and writes the tile."""
        if self.output.suffix.lower() not in (".las", ".laz") or self.output.exists() or self.seed < 0:
            raise CommandError("--output must be a new .las or .laz file, and --seed must not be negative.")
        from splatad_ns.drive.builtin.aerial import scan_from_above

        with needing_extra("terrain", "Aerial lidar"):
            from splatad_ns.terrain.build.tiles import write_tile
        scan = scan_from_above(self.seed, harsh=self.harsh)
        write_tile(self.output, scan.positions, scan.classes, scan.colours)
        say(f"Scanned {len(scan.positions):,} points: {self.output}")


def terrain(command: Annotated[Build | Render | Scan, conf.arg(name="")]) -> None:
    """Build scenery from aerial lidar, and render it."""
    advice = "Give a wider --spacing or fewer tiles." if isinstance(command, Build) else "Close other programs."
    with stopping_in_one_line(advice), claim_file(command.output):
        command.run()
