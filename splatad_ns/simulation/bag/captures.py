"""Renders one image or one sweep as its messages."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import UInt8

from splatad_ns.sensors import Camera, Lidar
from splatad_ns.simulation.bag.boxes import detections_2d
from splatad_ns.simulation.bag.clock import Clock
from splatad_ns.simulation.bag.clouds import firing_order, point_cloud, sweep_span
from splatad_ns.simulation.bag.images import array_image, compressed_image, raw_image
from splatad_ns.simulation.bag.layout import Layout
from splatad_ns.simulation.bag.lenses import camera_info
from splatad_ns.simulation.bag.messages import header_of
from splatad_ns.simulation.channels import Channel
from splatad_ns.simulation.recorder import Outputs
from splatad_ns.simulation.simulator import Simulator


@dataclass(frozen=True, eq=False)
class Capture:
    stamp: int
    """That of its messages."""
    end: int
    """When its last line was exposed or its last ray fired, before which no driver could publish it."""
    messages: dict[str, Any]
    """By topic."""
    rgb: UInt8[np.ndarray, "H W 3"] | None = None


def capture_image(
    simulator: Simulator, channel: Channel, time: float, outputs: Outputs, layout: Layout, clock: Clock
) -> Capture:
    """Its stamp is when its middle line shows the world, so the poses and the boxes at that stamp land on it."""
    camera, outlet = channel.sensor, layout.outlets[channel.sensor.name]
    assert isinstance(camera, Camera)
    photo = simulator.render_camera(camera, time, like=channel.like)
    header = header_of(stamp := clock.stamp(photo.time), outlet.frame)
    messages = {outlet.info_topic: camera_info(header, camera)}
    if outlet.compression:
        messages[outlet.topic] = compressed_image(header, photo.rgb, outlet.encoding, outlet.compression)
    else:
        messages[outlet.topic] = raw_image(header, photo.rgb, outlet.encoding)
    if outputs.depth:
        depth = np.where(photo.depth > 0, photo.depth, np.float32("nan"))
        messages[outlet.depth_topic] = array_image(header, depth, "32FC1")
    if outputs.labels:
        labels = simulator.label_camera(camera, time, like=channel.like, interval=channel.period)
        messages |= _label_images(header, outlet.labels, labels.instances, labels.coverage)
        messages[f"{outlet.labels}/flow"] = array_image(header, labels.flow.astype(np.float32), "32FC2")
        messages[f"{outlet.labels}/boxes"] = detections_2d(header, labels.boxes)
    return Capture(stamp, clock.stamp(photo.time + abs(camera.readout_time) / 2), messages, photo.rgb)


def capture_sweep(
    simulator: Simulator, channel: Channel, time: float, outputs: Outputs, layout: Layout, clock: Clock
) -> Capture:
    """Its stamp is its start. Its labels are images of one row, so that the cloud keeps Autoware's exact layout."""
    lidar, outlet = channel.sensor, layout.outlets[channel.sensor.name]
    assert isinstance(lidar, Lidar)
    sweep = simulator.render_lidar(lidar, time, like=channel.like)
    (start, end), order = sweep_span(lidar, sweep), firing_order(sweep)
    header = header_of(stamp := clock.stamp(time + start), outlet.frame)
    frame_from_lidar = np.linalg.solve(layout.mountings[outlet.frame], lidar.ego_from_sensor)
    messages = {outlet.topic: point_cloud(header, sweep.take(order), start, frame_from_lidar)}
    if outputs.labels:
        labels = simulator.label_lidar(lidar, time, like=channel.like)
        messages |= _label_images(header, outlet.labels, labels.instances[None, order], labels.coverage[None, order])
    return Capture(stamp, clock.stamp(time + end), messages)


def _label_images(header: Any, namespace: str, instances: np.ndarray, coverage: np.ndarray) -> dict[str, Any]:
    return {
        f"{namespace}/instances": array_image(header, instances.astype(np.uint16), "16UC1"),
        f"{namespace}/coverage": array_image(header, coverage.astype(np.float32), "32FC1"),
    }
