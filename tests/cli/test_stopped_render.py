"""Commands that are stopped, run out of memory, or meet another at their output."""

from pathlib import Path

import av
import numpy as np
import pytest
import torch

from splatad_ns.formats.outputs import claim_file, claim_folder
from splatad_ns.scene.file import load_scene, save_scene
from splatad_ns.simulation import Simulator

SCENARIO = "end: 0.2\ncameras: [front]\nlidars: [{name: flash, rays: rays.csv}]\nlighting: dusk\n"


@pytest.fixture
def render(splatad, small_run):
    Path("s.yaml").write_text(SCENARIO)
    Path("rays.csv").write_text("azimuth_deg,elevation_deg\n0,-20\n")
    Path("scene").write_bytes((small_run[0] / "scene.safetensors").read_bytes())
    return lambda output, *flags: splatad("render", "scene", "--output", output, "--scenario", "s.yaml", *flags)


@pytest.fixture
def captures(monkeypatch):
    """Lists the times that are rendered. Its `stop` is called in place of the capture whose number is `at`."""

    class Captures(list):
        at = stop = None

    def counted(method):
        def render(simulator, sensor, time, **options):
            if len(seen) == seen.at:
                seen.at = None
                seen.stop()
            seen.append(round(time, 3))
            return method(simulator, sensor, time, **options)

        return render

    seen = Captures()
    for name in ("render_camera", "render_lidar"):
        monkeypatch.setattr(Simulator, name, counted(getattr(Simulator, name)))
    return seen


def interrupt():
    raise KeyboardInterrupt


def exhaust():
    torch.empty(2**50)


def frames(path):
    with av.open(path) as video:
        return np.stack([frame.to_ndarray(format="rgb24") for frame in video.decode()]).astype(int)


def files(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def test_a_render_goes_on_where_it_stopped_and_ends_with_the_same_files(render, captures, capsys):
    captures.at, captures.stop = 2, interrupt
    with pytest.raises(SystemExit, match="130"):
        render("out")
    assert capsys.readouterr().err == "Stopped. The same command goes on where this one stopped.\n"
    assert not Path("out/drive.json").exists()

    Path("out/depth_front/000000.png").write_bytes(b"")  # as after a power cut
    with Path("out/unfinished-render.jsonl").open("a") as journal:
        journal.write('\n{"step": "fra')
    captures.at, captures.stop = 5, exhaust
    with pytest.raises(SystemExit, match=r"Error: Out of memory\..*same command goes on"):
        render("out")
    render("out")
    assert captures == [0, 0.1, 0, 0.2, 0, 0.1, 0.2]
    render("unbroken")
    videos = [frames(Path(folder, "camera_front.mp4")) for folder in ("out", "unbroken")]
    assert len(videos[0]) == 3 and np.abs(np.subtract(*videos)).mean() < 2  # x264 does not repeat itself to the bit
    assert files("out") | {Path("camera_front.mp4"): None} == files("unbroken") | {Path("camera_front.mp4"): None}
    with pytest.raises(SystemExit, match="not an empty folder"):
        render("out")


def test_only_the_same_inputs_go_on(render, captures):
    def refused(part, *flags):
        with pytest.raises(SystemExit, match=f"unfinished render, and this one differs in {part}"):
            render("out", *flags)

    captures.at, captures.stop = 1, interrupt
    with pytest.raises(SystemExit):
        render("out")
    before = files("out")
    refused("the scenario or the flags", "--shift-left", 1)
    refused("the scenario or the flags", "--no-depth")
    Path("rays.csv").write_text("azimuth_deg,elevation_deg\n0,-21\n")
    refused("a file that the scenario names")
    (scene := load_scene(Path("scene"))).gaussians.params["means"].data[-1] += 1
    save_scene(scene, Path("scene"))
    refused("the scene")
    assert files("out") == before


def test_a_render_that_wrote_nothing_leaves_no_folder(render, captures):
    captures.at, captures.stop = 0, exhaust
    with pytest.raises(SystemExit, match="Out of memory"):
        render("out")
    assert not Path("out").exists()


def test_a_second_render_is_refused_while_the_first_writes(render, captures):
    def second():
        with pytest.raises(SystemExit, match="Another command is writing out"):
            render("out", "--end", 0)
        captures.append("refused")

    captures.at, captures.stop = 1, second
    render("out", "--end", 0)
    assert captures == [0, "refused", 0] and Path("out/drive.json").is_file()


@pytest.mark.parametrize(
    ("claim", "command"),
    [
        (claim_folder, ("render", "scene")),
        (claim_file, ("export", "scene")),
        (claim_file, ("terrain", "build", "a.las")),
        (claim_file, ("terrain", "render", "town")),
        (claim_file, ("terrain", "scan")),
    ],
    ids=lambda value: value if isinstance(value, str) else None,
)
def test_a_claimed_output_is_left_alone(splatad, render, claim, command):
    with claim(Path("out.ply")), pytest.raises(SystemExit, match=r"Another command is writing out\.ply"):
        splatad(*command, "--output", "out.ply")
