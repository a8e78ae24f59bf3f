import json
from dataclasses import replace

import numpy as np
import pytest
from highway import Highway
from own_rig import Rig, street

from splatad_ns.drive.drive_json.reader import read_drive
from splatad_ns.drive.log import LogError
from splatad_ns.drive.parser import recognise
from splatad_ns.drive.selection import downscale, select
from splatad_ns.geometry import Trajectory

CANNOT_TELL = "The vehicle's body cannot be looked for in front, so nothing is masked"
pytestmark = pytest.mark.filterwarnings("error:The vehicle")

# By x and y, which go from 0 to 1 to the right and down.
SHAPES = {
    "bonnet": lambda x, y: y > 0.78 + 0.5 * (x - 0.5) ** 2,
    "corner": lambda x, y: np.hypot(x, y - 1.1) < 0.45,
    "flank": lambda x, y: x > 0.92 - 0.25 * y**2,
    "mirror": lambda x, y: (y > 0.9) | (np.hypot(1.7 * (x - 0.75), y - 0.78) < 0.13),
}


def town(camera="front"):
    return select(street(frames=8, speed=14, width=320, height=180), [camera])


def with_body(log, shape):
    """The log with paint that mirrors the scene, under an exposure that changes; and where the paint is."""
    (camera,) = log.cameras
    rows, columns = np.indices((camera.height, camera.width))
    body = SHAPES[shape](columns / camera.width, rows / camera.height)

    def painted(image):
        scene = image.load()
        mirrored = scene[(3 * (camera.height - rows)) % camera.height, columns]
        pixels = np.where(body[..., None], [10, 70, 80] + 0.35 * mirrored, scene) * (1 + 0.3 * np.sin(image.frame))
        return replace(image, load=pixels.clip(0, 255).astype(np.uint8).copy)

    return replace(log, images=tuple(map(painted, log.images))), body


def without_masks(folder, log):
    rig = Rig(folder, replace(log, lidars=(), sweeps=(), tracks=()))
    for camera in rig.json["cameras"]:
        del camera["mask"]
    return rig


def overlap(ours, theirs):
    return (ours & theirs).sum() / (ours | theirs).sum()


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (town, "bonnet"),
        (town, "corner"),
        (lambda: town("front_left"), "flank"),
        (lambda: Highway().log(), "mirror"),
        (lambda: town("front_left"), "bonnet"),
        (lambda: Highway(yaw=90).log(), "bonnet"),
        (lambda: Highway(curvature=0.02, sky=5, light=0.3).log(), "bonnet"),
        (lambda: Highway(shadow=True, rocking=0.3, yaw=90).log(), "bonnet"),
        (lambda: Highway(step=40, curvature=0.005).log(), "flank"),
    ],
)
def test_a_glossy_body_is_masked_and_little_else(tmp_path, make, shape):
    log, body = with_body(make(), shape)
    read = without_masks(tmp_path, log).read()
    assert read.found_masks == (log.cameras[0].name,)
    masked = ~read.images[0].mask
    assert masked[body].mean() > 0.95 and np.mean(masked & ~body) < 0.04


def test_a_car_ahead_that_touches_the_bonnet_in_the_image_is_not_masked_with_it(tmp_path):
    log, body = with_body(Highway(car_ahead=6).log(), "bonnet")
    masked = ~without_masks(tmp_path, log).read().images[0].mask
    assert masked[body].mean() > 0.9 and np.mean(masked & ~body) < 0.02


@pytest.mark.parametrize(
    "highway",
    [
        Highway(),
        Highway(sky=3, light=0.3),
        Highway(yaw=55),
        Highway(yaw=90),
        Highway(mounting_error=2),
        Highway(mounting_error=-2, yaw=55),
        Highway(curvature=0.02),
        Highway(curvature=0.02, yaw=-60),
        Highway(car_ahead=3.5),
        Highway(car_ahead=6, yaw=40),
        Highway(car_ahead=12, grain=0),
        Highway(shadow=True, rocking=0.3, yaw=90),
    ],
    ids=lambda highway: str({key: value for key, value in vars(highway).items() if value != getattr(Highway, key)}),
)
def test_scenery_that_stays_put_is_not_masked(tmp_path, highway):
    read = without_masks(tmp_path, highway.log()).read()
    assert read.images[0].mask is None and read.found_masks == ()


@pytest.mark.parametrize("camera", ["front", "front_left"])
def test_the_built_in_drive_gets_no_mask(tmp_path, camera):
    assert without_masks(tmp_path, town(camera)).read().images[0].mask is None


def standing(log):
    return replace(log, ego=Trajectory(log.ego.times[:1], log.ego.world_from_body[:1]))


def wandering(log):
    """A standing vehicle whose satellite fix jumps to and fro."""
    poses = np.tile(np.eye(4), (len(log.images), 1, 1))
    poses[::2, 0, 3] = 1.0
    return replace(log, ego=Trajectory(np.array([image.time for image in log.images]), poses))


def frozen(log):
    return replace(log, images=tuple(replace(image, load=log.images[0].load) for image in log.images))


@pytest.mark.parametrize("spoil", [standing, wandering, frozen, lambda log: select(log, last_frame=2)])
def test_without_motion_nothing_is_masked_and_a_warning_says_so(tmp_path, spoil):
    with pytest.warns(UserWarning, match=CANNOT_TELL):
        read = without_masks(tmp_path, spoil(with_body(town(), "bonnet")[0])).read()
    assert read.images[0].mask is None and read.found_masks == ()


def test_a_long_stop_does_not_outvote_the_driving(tmp_path):
    log, body = with_body(town(), "bonnet")
    times = np.append(np.arange(-40, 0) / 10, [image.time for image in log.images])
    stop = tuple(replace(log.images[0], time=time) for time in times[:40])
    images = tuple(replace(image, frame=frame) for frame, image in enumerate((*stop, *log.images)))
    log = replace(log, ego=Trajectory(times, log.ego.at(times.clip(min=0))), images=images)
    assert overlap(~without_masks(tmp_path, log).read().images[0].mask, body) > 0.8


def test_false_masks_nothing_and_true_is_explained(tmp_path):
    rig = without_masks(tmp_path, with_body(town(), "bonnet")[0])
    rig.camera["mask"] = False
    assert rig.read().images[0].mask is None
    rig.camera["mask"] = True
    with pytest.raises(LogError, match=r"cameras\[0\]\.mask: give a file's name, or false"):
        rig.read()


def test_an_export_of_a_log_without_masks_says_that_it_needs_none(tmp_path):
    rig = Rig(tmp_path, with_body(town(), "bonnet")[0])
    assert rig.camera["mask"] is False and rig.read().images[0].mask is None


def test_an_export_keeps_the_found_mask_as_a_given_one(tmp_path):
    found = without_masks(tmp_path / "bare", with_body(town(), "bonnet")[0]).read()
    again = Rig(tmp_path / "export", found).read()
    assert (again.images[0].mask == found.images[0].mask).all() and again.found_masks == ()


def test_tiny_images_are_read_all_the_same(tmp_path):
    assert without_masks(tmp_path, downscale(town(), 90)).read().images[0].mask is None


def cameras_alone(path, folder, frames):
    drive = json.loads(path.read_text()) | {"lidars": [], "tracks": []}
    for camera in drive["cameras"]:
        camera["images"] = camera["images"][:frames]
        for image in camera["images"]:
            image["file"] = str(path.parent / image["file"])
        if "mask" in camera:
            camera["mask"] = str(path.parent / camera["mask"])
    (folder / path.name).write_text(json.dumps(drive))
    return {image.sensor.name: image.mask for image in read_drive(folder / path.name).images}


@pytest.mark.filterwarnings("ignore:.*is resampled to a pinhole")
@pytest.mark.parametrize(("rig", "frames"), [("lyft", None), ("lyft", 8), ("aimotive", None)])
def test_real_bodies_are_found(test_data, tmp_path, rig, frames):
    """The given masks are model-labelled. The vehicle's long shadow stays about in place in Lyft's first frames.

    In aiMotive's left fisheye, a shadow on the road is masked with the vehicle.
    """
    given, found = (cameras_alone(test_data / rig / name, tmp_path, frames) for name in ("drive.json", "bare.json"))
    for camera, mask in given.items():
        if mask is None:
            assert found[camera] is None
        else:
            assert overlap(~found[camera], ~mask) > (0.6 if camera == "M_FISHEYE_L" else 0.8), camera


def test_kitti_shows_no_body(test_data, tmp_path):
    log = downscale(select(recognise(test_data / "kitti-raw").read(), ["image_02"]), 2)
    assert without_masks(tmp_path, log).read().images[0].mask is None
