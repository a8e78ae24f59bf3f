"""Sensorsim's calls, from a request's message to the reply's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import Any

from splatad_ns.errors import InputError
from splatad_ns.serving import images
from splatad_ns.serving.hosting import BusyError, NotFoundError, OverLimitError, UnsupportedError, reported
from splatad_ns.serving.sensorsim.messages import ImageFormat, Message, proto
from splatad_ns.serving.sensorsim.scene import ServedScene

API_VERSION = {"major": 0, "minor": 54, "patch": 0}
"""Of AlpaSim's protos, which the messages follow."""
MAX_RENDERS, MAX_SAMPLES = 64, 48_000_000
"""In one call: images and sweeps, and their pixels and rays."""
LACKING = ("insert_ego_mask", "apply_harmonizer", "use_cuda_ipc", "overlay_bounding_boxes", "render_filter")
"""Fields that a request must leave unset."""
REQUESTS = {
    "get_version": proto.Empty,
    "get_available_scenes": proto.Empty,
    "get_loaded_scenes": proto.Empty,
    "get_available_ego_masks": proto.Empty,
    "get_available_cameras": proto.SceneRequest,
    "get_available_trajectories": proto.SceneRequest,
    "get_dynamic_objects": proto.SceneRequest,
    "render_rgb": proto.RGBRenderRequest,
    "render_camera": proto.CameraRenderRequest,
    "render_lidar": proto.LidarRenderRequest,
    "batch_render_rgb": proto.BatchRGBRenderRequest,
    "batch_render_camera": proto.BatchCameraRenderRequest,
    "render_aggregated": proto.AggregatedRenderRequest,
}
"""By the name of each call, which is also that of its method in `Service`."""


@dataclass(frozen=True)
class Job:
    """A render whose sensor and options have been checked."""

    samples: int
    run: Callable[[], Message]


@dataclass(frozen=True)
class Service:
    """It keeps nothing from one request to the next."""

    scenes: dict[str, ServedScene]
    in_turn: Callable[[Callable[[], Any]], Any]
    """Runs a render when its turn has come, and returns its result."""

    def get_version(self, _: Message) -> Message:
        """AlpaSim requires that all replicas give the same."""
        return proto.VersionId(version_id=f"splatad-ns {version('splatad-ns')}", grpc_api_version=API_VERSION)

    def get_available_scenes(self, _: Message) -> Message:
        """The drives' names."""
        return proto.AvailableScenesReturn(scene_ids=sorted(self.scenes))

    def get_loaded_scenes(self, _: Message) -> Message:
        """All are loaded at the start, and stay so."""
        counts = {"loaded_instance_count": 1, "reusable_instance_count": 1}
        scenes = [{"scene_id": name, **counts} for name in sorted(self.scenes)]
        return proto.LoadedScenesReturn(scenes=scenes, loaded_instance_capacity=len(scenes))

    def get_available_ego_masks(self, _: Message) -> Message:
        """None. A recorded camera shows the vehicle's body where it did in the recording."""
        return proto.Empty()

    def get_available_cameras(self, request: Message) -> Message:
        """Those of the scenario, or else the recorded ones."""
        return self._scene(request).available_cameras()

    def get_available_trajectories(self, request: Message) -> Message:
        """The recorded one."""
        return self._scene(request).available_trajectories()

    def get_dynamic_objects(self, request: Message) -> Message:
        """The actors, without the objects that were recorded as parked."""
        return self._scene(request).dynamic_objects()

    def render_rgb(self, request: Message) -> Message:
        """One image."""
        return self._image_job(request, with_size=False).run()

    def render_camera(self, request: Message) -> Message:
        """NuRec's newer call for one image, whose reply has the image's size."""
        return self._image_job(request, with_size=True).run()

    def render_lidar(self, request: Message) -> Message:
        """One sweep."""
        return self._sweep_job(request).run()

    def batch_render_rgb(self, request: Message) -> Message:
        """Several images, each of which succeeds or fails by itself."""
        return self._batch(request, proto.BatchRGBRenderReturn(), with_size=False)

    def batch_render_camera(self, request: Message) -> Message:
        """Likewise."""
        return self._batch(request, proto.BatchCameraRenderReturn(), with_size=True)

    def render_aggregated(self, request: Message) -> Message:
        """Several images and sweeps. The reply has no place for an error, so one fails the call."""
        _check_count(len(request.rgb_requests) + len(request.lidar_requests))
        photos = [self._image_job(each, with_size=False) for each in request.rgb_requests]
        sweeps = [self._sweep_job(each) for each in request.lidar_requests]
        _check_samples([*photos, *sweeps])
        return proto.AggregatedRenderReturn(
            rgb_returns=[job.run() for job in photos], lidar_returns=[job.run() for job in sweeps]
        )

    def _batch(self, request: Message, reply: Message, with_size: bool) -> Message:
        _check_count(len(request.items))
        jobs = []
        for item in request.items:
            answer = reply.items.add(camera_name=item.camera_name)
            try:
                jobs.append((answer, self._image_job(item.request, with_size)))
            except InputError as error:
                answer.error_message = reported(f"{item.camera_name} in a batch", error)
        _check_samples([job for _, job in jobs])
        for answer, job in jobs:
            try:
                answer.result.CopyFrom(job.run())
                answer.success = True
            except BusyError:
                raise
            except InputError as error:
                answer.error_message = reported(f"{answer.camera_name} in a batch", error)
        return reply

    def _scene(self, request: Message) -> ServedScene:
        if request.scene_id in ("", "*") and len(self.scenes) == 1:
            return next(iter(self.scenes.values()))
        if request.scene_id not in self.scenes:
            known = ", ".join(self.scenes)
            raise NotFoundError(f"There is no scene '{request.scene_id}'. The known ones are: {known}.")
        return self.scenes[request.scene_id]

    def _image_job(self, request: Message, with_size: bool) -> Job:
        _check_options(request)
        if with_size and list(request.render_products) not in ([], [0]):
            raise UnsupportedError("Of the render_products, only COLOR is supported.")
        scene, encode = self._scene(request), _encoder(request)
        camera = scene.camera(request)

        def run() -> Message:
            encoded = encode(self.in_turn(partial(scene.image, request, camera)))
            if not with_size:
                return proto.RGBRenderReturn(image_bytes=encoded)
            output = {"image_bytes": encoded, "image_height": camera.height, "image_width": camera.width}
            return proto.CameraRenderReturn(camera_render_outputs=[output])

        return Job(camera.width * camera.height, run)

    def _sweep_job(self, request: Message) -> Job:
        _check_options(request)
        scene = self._scene(request)
        lidar = scene.lidar(request)

        def run() -> Message:
            points, intensities = self.in_turn(partial(scene.returns, request, lidar))
            places, strengths = (each.astype("<f4", copy=False).tobytes() for each in (points, intensities))
            return proto.LidarRenderReturn(  # older clients read the lists, and newer ones the buffers
                point_xyzs=places,
                point_intensities=strengths,
                num_points=len(points),
                point_xyzs_buffer=places,
                point_intensities_buffer=strengths,
            )

        return Job(lidar.ray_count, run)


def _encoder(request: Message) -> Callable[[images.Rgb], bytes]:
    if not 0 <= request.image_quality <= 100:
        raise InputError(f"image_quality is {request.image_quality:g}. Give from 1 to 100, or leave it unset.")
    encoders: dict[int, Callable[[images.Rgb], bytes]] = {
        ImageFormat.UNDEFINED: images.png,
        ImageFormat.PNG: images.png,
        ImageFormat.JPEG: partial(images.jpeg, quality=round(request.image_quality or images.QUALITY)),
        ImageFormat.JPEG2000: images.jpeg2000,
        ImageFormat.RGB_UINT8_PLANAR: images.planar,
    }
    if request.image_format not in encoders:
        raise UnsupportedError("This image_format is not supported. Ask for PNG, JPEG, JPEG2000 or RGB_UINT8_PLANAR.")
    return encoders[request.image_format]


def _check_options(request: Message) -> None:
    """A field that is unset does not reach the wire, so one that we do not know asks for something."""
    if asked := [name for name in LACKING if getattr(request, name, None)]:
        raise UnsupportedError(f"{asked[0]} is not supported. Leave it unset.")
    for name, message in (("the request", request), *(("a dynamic object", each) for each in request.dynamic_objects)):
        if len(unknown := message.UnknownFields()):
            raise UnsupportedError(f"Field {unknown[0].field_number} of {name} is not supported. Leave it unset.")


def _check_count(renders: int) -> None:
    if renders > MAX_RENDERS:
        raise OverLimitError(f"The call asks for {renders:,} renders, and the limit is {MAX_RENDERS}.")


def _check_samples(jobs: Sequence[Job]) -> None:
    if (samples := sum(job.samples for job in jobs)) > MAX_SAMPLES:
        raise OverLimitError(f"The call asks for {samples:,} pixels and rays, and the limit is {MAX_SAMPLES:,}.")
