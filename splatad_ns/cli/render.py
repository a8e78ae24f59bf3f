"""`splatad render`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from splatad_ns.cli.terminal import (
    CommandError,
    choose_device,
    collected_warnings,
    note,
    progress,
    say,
    stopping_in_one_line,
)
from splatad_ns.drive.drive_json import FILE_NAME
from splatad_ns.errors import needing_extra

if TYPE_CHECKING:
    from splatad_ns.simulation import Simulator

LANE_CHANGE = 3.0
"""Seconds that --lane-change takes, if the render is as long."""


@stopping_in_one_line(
    "Close other programs, or render smaller images or fewer rays into a new folder.",
    "The same command goes on where this one stopped.",
)
def render(
    run: Path,
    /,
    output: Path,
    scenario: Path | None = None,
    shift_left: float = 0.0,
    shift_up: float = 0.0,
    lane_change: float = 0.0,
    remove: tuple[str, ...] = (),
    sensors: tuple[str, ...] | None = None,
    lidar_model: str | None = None,
    start: float | None = None,
    end: float | None = None,
    rate: float | None = None,
    depth: bool = True,
    video: bool = True,
    clouds: Literal["ply", "pcd", "bin"] | None = None,
    device: Literal["cpu", "cuda"] | None = None,
    lighting: str | None = None,
    labels: bool = False,
    downscale: int = 1,
    format: Literal["files", "mcap"] = "files",
    tf: Literal["all", "static", "none"] = "all",
) -> None:
    """Render a drive anew, with any edits, as a labelled log or a ROS 2 bag. The flags act on top of the scenario.

    Args:
        run: A run's folder, its config.yml or a scene file.
        output: A new or empty folder, or one that the same command left unfinished.
        scenario: A YAML file with the vehicle's route, edits to actors, sensors, lighting and terrain.
        shift_left: Metres by which the vehicle drives further left throughout; negative for right.
        shift_up: Metres by which it is raised.
        lane_change: Metres that it steers to the left, over the middle three seconds; negative for right.
        remove: The track ids of actors to leave out. `splatad actors RUN` lists them.
        sensors: The names of the only cameras and lidars to render.
        lidar_model: Replace each lidar by a pandar64, vlp-32c, hdl-32e, hdl-64e or uniform-128.
        start: The first time, in the log's seconds. By default, the log's first.
        end: The last time. With the same start, each sensor captures once.
        rate: Images a second. By default, as recorded.
        depth: Write a depth image beside each image.
        video: Write a video for each camera.
        clouds: The point clouds' format, by default ply. KITTI's bin has no ring and time, so it comes beside a PLY.
        device: By default, a CUDA GPU if there is one.
        lighting: dusk, night, off, or a scenario from which to take it. It replaces that of --scenario.
        labels: Also write instance masks, 2D boxes, optical flow, and each pixel's and point's coverage and instance.
        downscale: Render images with this many times fewer pixels along each side than were recorded.
        format: Images and clouds as files with a drive.json, or a ROS 2 bag.
        tf: Whether a bag has /tf and /tf_static, only the second, or neither, for a stack with its own.
    """
    if downscale < 1:
        raise CommandError(f"--downscale is {downscale}. Give a whole factor of 1 or more.")
    if format == "mcap":
        if clouds:
            raise CommandError("A bag's clouds are PointCloud2 messages. Leave out --clouds, or --format mcap.")
        with needing_extra("bags", "--format mcap"):
            from splatad_ns.simulation.bag.recorder import record_bag
    elif tf != "all":
        raise CommandError("--tf is for a ROS bag. Leave it out, or add --format mcap.")
    from splatad_ns.simulation import Scenario, Simulator  # PyTorch would slow the other verbs
    from splatad_ns.simulation.recorder import Outputs, record
    from splatad_ns.simulation.scenario import lighting_named

    given = Scenario.load(scenario) if scenario else Scenario()
    given = given if lighting is None else given.with_lighting(lighting_named(lighting))
    simulator = Simulator.load(run, choose_device(device))
    content = given.entry.model_dump(exclude_unset=True, exclude_none=True)
    content |= {name: time for name, time in (("start", start), ("end", end)) if time is not None}
    content["actors"] = [*content.get("actors", []), *({"id": name, "remove": True} for name in dict.fromkeys(remove))]
    content |= _sensors(content, simulator, sensors, lidar_model, rate)
    if shift_left or shift_up or lane_change:
        if given.entry.ego.shift:
            raise CommandError(f"{scenario} shifts the vehicle already. Leave out --shift-… and --lane-change.")
        first, last = Scenario.of(content).span(simulator)
        middle, half = (first + last) / 2, max(min(last - first, LANE_CHANGE) / 2, 0.01)
        ends = ((middle - half, 0.0), (middle + half, lane_change))[: 2 if lane_change else 1]
        shifts = [{"time": time, "left": shift_left + left, "up": shift_up} for time, left in ends]
        content["ego"] = content.get("ego", {}) | {"shift": shifts}

    edited = Scenario(Scenario.of(content).entry, given.path)
    outputs = Outputs(depth, video, clouds or "ply", labels, downscale)
    if format == "mcap":
        with collected_warnings() as notes:
            names = record_bag(simulator, edited, output, outputs, tf, progress("Rendering"), resumable=True)
        note(*notes)
        say(f"Rendered {', '.join(names)} as a ROS 2 bag: {output}")
        return
    with collected_warnings() as notes:
        log = record(simulator, edited, output, outputs, progress("Rendering"), resumable=True)
    note(*notes)
    say(f"Rendered {', '.join(sensor.name for sensor in log.sensors)}: {output / FILE_NAME}")


def _sensors(
    content: dict[str, Any], simulator: "Simulator", only: tuple[str, ...] | None, model: str | None, rate: float | None
) -> dict[str, Any]:
    from splatad_ns.simulation.arguments import look_up

    kinds = {"cameras": list(simulator.cameras), "lidars": list(simulator.lidars)}
    entries = {kind: content.get(kind, [{"name": name} for name in recorded]) for kind, recorded in kinds.items()}
    if only is not None:
        by_name = {entry["name"]: entry for each in entries.values() for entry in each}
        chosen = [look_up(by_name, name, "sensor") for name in only]
        entries = {kind: [entry for entry in each if entry in chosen] for kind, each in entries.items()}
    if rate is not None:
        if not entries["cameras"]:
            raise CommandError("--rate is for cameras, and none is rendered. A scenario sets a lidar's period.")
        entries["cameras"] = [entry | {"rate": rate} for entry in entries["cameras"]]
    if model is not None:
        if not entries["lidars"]:
            raise CommandError("--lidar-model needs a lidar to replace, and none is rendered.")
        beams = ("elevations_deg", "heights", "rays")
        others = [{key: value for key, value in entry.items() if key not in beams} for entry in entries["lidars"]]
        entries["lidars"] = [entry | {"model": model} for entry in others]
    return entries
