"""Sensorsim's messages, built at run time. Only numbers and types reach the wire, so one set serves both packages."""

from enum import IntEnum
from types import SimpleNamespace
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

Message = Any

Shutter = IntEnum("Shutter", "UNKNOWN TOP_TO_BOTTOM LEFT_TO_RIGHT BOTTOM_TO_TOP RIGHT_TO_LEFT GLOBAL", start=0)
ImageFormat = IntEnum("ImageFormat", "UNDEFINED PNG JPEG JPEG2000 RGB_UINT8_PLANAR AVC AV1", start=0)
Polynomial = IntEnum("Polynomial", "UNKNOWN PIXELDIST_TO_ANGLE ANGLE_TO_PIXELDIST", start=0)
LidarType = IntEnum("LidarType", "PANDAR128 AT128", start=0)

_IMAGE = (
    "1 scene_id string, 2 resolution_h uint32, 3 resolution_w uint32, 4 camera_intrinsics CameraSpec, "
    "5 frame_start_us fixed64, 6 frame_end_us fixed64, 7 sensor_pose PosePair, 8 dynamic_objects DynamicObject[], "
    "9 image_format int32, 10 image_quality float, 11 insert_ego_mask bool, 12 ego_mask_id bytes"
)
_OPENCV = (
    "1 principal_point_x double, 2 principal_point_y double, 3 focal_length_x double, 4 focal_length_y double, "
    "5 radial_coeffs double[]"
)
FIELDS = {
    # Each field is its number, name and type. An enum is an int32 on the wire, and a message that is not read is bytes.
    "Empty": "",
    "Vec3": "1 x float, 2 y float, 3 z float",
    "Quat": "1 w float, 2 x float, 3 y float, 4 z float",
    "Pose": "1 vec Vec3, 2 quat Quat",
    "PosePair": "1 start_pose Pose, 2 end_pose Pose",
    "PoseAtTime": "1 pose Pose, 2 timestamp_us fixed64",
    "Trajectory": "1 poses PoseAtTime[]",
    "AABB": "1 size_x float, 2 size_y float, 3 size_z float",
    "APIVersion": "1 major uint32, 2 minor uint32, 3 patch uint32",
    "VersionId": "1 version_id string, 3 grpc_api_version APIVersion",
    # What a scene has
    "SceneRequest": "1 scene_id string",
    "AvailableScenesReturn": "1 scene_ids string[]",
    "LoadedSceneEntry": "1 scene_id string, 2 loaded_instance_count uint64, 3 reusable_instance_count uint64",
    "LoadedScenesReturn": "1 scenes LoadedSceneEntry[], 2 loaded_instance_capacity uint64",
    "AvailableCamera": "1 intrinsics CameraSpec, 2 rig_to_camera Pose, 3 logical_id string",
    "AvailableCamerasReturn": "1 available_cameras AvailableCamera[]",
    "AvailableTrajectory": "2 trajectory Trajectory",
    "AvailableTrajectoriesReturn": "1 available_trajectories AvailableTrajectory[]",
    "DynamicObjectTrack": "1 id string, 2 semantic_class string, 3 trajectory Trajectory, 4 object_size AABB",
    "AvailableDynamicObjectsReturn": "1 dynamic_objects DynamicObjectTrack[]",
    # Lenses
    "CameraSpec": (
        "2 ftheta_param Ftheta, 3 opencv_pinhole_param Pinhole, 4 opencv_fisheye_param Fisheye, 5 logical_id string, "
        "7 resolution_h uint32, 8 resolution_w uint32, 9 shutter_type int32, 10 bivariate_windshield_model_param bytes"
    ),
    "Ftheta": (
        "1 principal_point_x double, 2 principal_point_y double, 3 reference_poly int32, "
        "4 pixeldist_to_angle_poly double[], 5 angle_to_pixeldist_poly double[], 6 max_angle double, "
        "7 linear_cde LinearCde"
    ),
    "LinearCde": "1 linear_c double, 2 linear_d double, 3 linear_e double",
    "Pinhole": f"{_OPENCV}, 6 tangential_coeffs double[], 7 thin_prism_coeffs double[]",
    "Fisheye": f"{_OPENCV}, 6 max_angle double",
    # Images
    "DynamicObject": "1 track_id string, 2 pose_pair PosePair",
    "RGBRenderRequest": f"{_IMAGE}, 21 apply_harmonizer bool, 22 use_cuda_ipc bool",
    "RGBRenderReturn": "1 image_bytes bytes",
    "BatchRGBRenderRequestItem": "1 camera_name string, 2 request RGBRenderRequest",
    "BatchRGBRenderRequest": "1 items BatchRGBRenderRequestItem[]",
    "BatchRGBRenderReturnItem": (
        "1 camera_name string, 2 result RGBRenderReturn, 3 success bool, 4 error_message string"
    ),
    "BatchRGBRenderReturn": "1 items BatchRGBRenderReturnItem[]",
    "CameraRenderRequest": (
        f"{_IMAGE}, 13 render_products int32[], 14 overlay_bounding_boxes int32, 18 apply_harmonizer bool, "
        "19 use_cuda_ipc bool"
    ),
    "CameraRenderOutput": "1 image_bytes bytes, 2 image_height uint32, 3 image_width uint32",
    "CameraRenderReturn": "1 camera_render_outputs CameraRenderOutput[]",
    "BatchCameraRenderRequestItem": "1 camera_name string, 2 request CameraRenderRequest",
    "BatchCameraRenderRequest": "1 items BatchCameraRenderRequestItem[]",
    "BatchCameraRenderReturnItem": (
        "1 camera_name string, 2 result CameraRenderReturn, 3 success bool, 4 error_message string"
    ),
    "BatchCameraRenderReturn": "1 items BatchCameraRenderReturnItem[]",
    # Sweeps
    "LidarSpec": "2 lidar_type int32",
    "LidarRenderRequest": (
        "1 scene_id string, 2 lidar_config LidarSpec, 3 frame_start_us fixed64, 4 frame_end_us fixed64, "
        "5 sensor_pose PosePair, 6 dynamic_objects DynamicObject[], 7 render_filter bytes, 8 lidar_id string"
    ),
    # Fields 1 and 2 are packed floats, which have the wire form of bytes. Python would encode them one by one.
    "LidarRenderReturn": (
        "1 point_xyzs bytes, 2 point_intensities bytes, 3 num_points uint32, 4 point_xyzs_buffer bytes, "
        "5 point_intensities_buffer bytes"
    ),
    "AggregatedRenderRequest": "1 rgb_requests RGBRenderRequest[], 2 lidar_requests LidarRenderRequest[]",
    "AggregatedRenderReturn": "1 rgb_returns RGBRenderReturn[], 2 lidar_returns LidarRenderReturn[]",
}


def _classes() -> SimpleNamespace:
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="sensorsim.proto", syntax="proto3")
    for name, fields in FIELDS.items():
        message = file.message_type.add(name=name)
        for number, key, declared in (each.split() for each in fields.split(",") if each):
            kind = declared.removesuffix("[]")
            label = kinds.LABEL_OPTIONAL if kind == declared else kinds.LABEL_REPEATED
            field = message.field.add(name=key, number=int(number), label=label)
            if kind in FIELDS:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = kinds.Type.Value(f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    factory = message_factory.MessageFactory(pool)
    return SimpleNamespace(**{name: factory.GetPrototype(pool.FindMessageTypeByName(name)) for name in FIELDS})


proto = _classes()
"""The messages' classes, by name."""
