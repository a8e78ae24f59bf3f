"""A sensorsim client whose messages were generated from AlpaSim's own proto files. `check_serving.py` runs it in an
environment that has carla-driver-interface 2.3.1, and nothing of this project.

    python generated_client.py ADDRESS PLAN.json RESULTS.npz
"""

import io
import json
import sys
from pathlib import Path
from typing import Any

import grpc
import numpy as np
from carla_driver_interface._proto import common_pb2 as common
from carla_driver_interface._proto import sensorsim_pb2 as pb
from PIL import Image
from scipy.spatial.transform import Rotation

PACKAGES = ("nre.grpc.protos.sensorsim", "nurec.grpc.protos.sensorsim")


def pose(matrix: Any) -> Any:
    x, y, z, w = Rotation.from_matrix(np.array(matrix)[:3, :3]).as_quat()
    return common.Pose(vec=dict(zip("xyz", np.array(matrix)[:3, 3], strict=True)), quat=dict(w=w, x=x, y=y, z=z))


def matrix(message: Any) -> np.ndarray:
    vec, quat, result = message.vec, message.quat, np.eye(4)
    result[:3, :3], result[:3, 3] = (
        Rotation.from_quat([quat.x, quat.y, quat.z, quat.w]).as_matrix(),
        [vec.x, vec.y, vec.z],
    )
    return result


def frame(plan: dict[str, Any], sensor: str, moved: bool) -> dict[str, Any]:
    """The fields that a request for an image and one for a sweep share."""
    times, poses, boxes = (plan[sensor][key] for key in ("times", "poses", "boxes"))
    pairs = [pb.PosePair(start_pose=pose(first), end_pose=pose(last)) for first, last in (poses, boxes)]
    objects = [pb.DynamicObject(track_id=plan["actor"], pose_pair=pairs[1])] if moved else []
    return dict(frame_start_us=times[0], frame_end_us=times[1], sensor_pose=pairs[0], dynamic_objects=objects)


def main(address: str, plan_file: str, results_file: str) -> None:
    plan, results = json.loads(Path(plan_file).read_text("utf8")), {}
    channel = grpc.insecure_channel(address, [("grpc.max_receive_message_length", 64 * 2**20)])

    def call(name: str, request: Any, reply: Any, package: str = PACKAGES[0]) -> Any:
        method = f"/{package}.SensorsimService/{name}"
        return channel.unary_unary(method, type(request).SerializeToString, reply.FromString)(request, timeout=300)

    (scene,) = call("get_available_scenes", common.Empty(), common.AvailableScenesReturn).scene_ids
    print("Version:", call("get_version", common.Empty(), common.VersionId).version_id, "Scene:", scene)
    assert call("get_loaded_scenes", common.Empty(), pb.LoadedScenesReturn).scenes[0].scene_id == scene
    assert not call("get_available_ego_masks", common.Empty(), pb.AvailableEgoMasksReturn).ego_mask_metadata
    cameras = call("get_available_cameras", pb.AvailableCamerasRequest(scene_id=scene), pb.AvailableCamerasReturn)
    (camera,) = (each for each in cameras.available_cameras if each.logical_id == plan["camera"]["name"])
    asked = pb.AvailableTrajectoriesRequest(scene_id=scene)
    (path,) = call("get_available_trajectories", asked, pb.AvailableTrajectoriesReturn).available_trajectories
    results["first time"] = np.array(path.trajectory.poses[0].timestamp_us)
    results["first camera pose"] = matrix(path.trajectory.poses[0].pose) @ matrix(camera.rig_to_camera)

    listed, size = camera.intrinsics, (camera.intrinsics.resolution_h, camera.intrinsics.resolution_w)
    listed.shutter_type = pb.ROLLING_TOP_TO_BOTTOM
    ftheta = pb.CameraSpec(logical_id="wide", shutter_type=pb.ROLLING_LEFT_TO_RIGHT, **plan["ftheta"])
    for moved, package in zip((False, True), PACKAGES, strict=True):
        state, shared = "moved" if moved else "recorded", frame(plan, "camera", moved) | {"scene_id": scene}
        own = pb.RGBRenderRequest(camera_intrinsics=listed, resolution_h=size[0], resolution_w=size[1], **shared)
        own.image_format = pb.RGB_UINT8_PLANAR
        planes = np.frombuffer(call("render_rgb", own, pb.RGBRenderReturn, package).image_bytes, np.uint8)
        results[f"image, {state}"] = planes.reshape(3, *size).transpose(1, 2, 0)

        wide = pb.RGBRenderRequest(camera_intrinsics=ftheta, resolution_h=540, resolution_w=960, **shared)
        wide.image_format = pb.PNG
        batch = pb.BatchRGBRenderRequest(items=[{"camera_name": "wide", "request": wide}])
        (item,) = call("batch_render_rgb", batch, pb.BatchRGBRenderReturn, package).items
        assert item.success and item.camera_name == "wide", item.error_message
        results[f"f-theta image, {state}"] = np.array(Image.open(io.BytesIO(item.result.image_bytes)))

        scan = pb.LidarRenderRequest(scene_id=scene, **frame(plan, "lidar", moved))
        cloud = call("render_lidar", scan, pb.LidarRenderReturn, package)
        points = np.frombuffer(cloud.point_xyzs_buffer, "<f4").reshape(cloud.num_points, 3)
        assert points.ravel().tolist() == list(cloud.point_xyzs)
        assert np.frombuffer(cloud.point_intensities_buffer, "<f4").tolist() == list(cloud.point_intensities)
        results[f"sweep, {state}"] = np.column_stack([points, cloud.point_intensities])

        both = pb.AggregatedRenderRequest(rgb_requests=[wide], lidar_requests=[scan])
        answers = call("render_aggregated", both, pb.AggregatedRenderReturn, package)
        assert list(answers.rgb_returns) == [item.result] and list(answers.lidar_returns) == [cloud]
    np.savez(results_file, **results)


if __name__ == "__main__":
    main(*sys.argv[1:])
