"""Writes messages as a rosbag2 folder: one MCAP file and its `metadata.yaml`."""

import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal

from rosbags.interfaces import Connection, Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime
from rosbags.rosbag2 import StoragePlugin, Writer

from splatad_ns.formats.outputs import replacing
from splatad_ns.formats.ros_types import TYPES
from splatad_ns.simulation.bag.layout import LEGEND, TF_STATIC
from splatad_ns.simulation.bag.messages import Message

STEM = "drive_0"
"""`ros2 bag reindex` looks for a number at the end."""
BAG_NAME, METADATA_NAME = f"{STEM}.mcap", "metadata.yaml"
VERSION: Literal[8] = 8
"""Of rosbag2's metadata. Humble cannot parse the QoS profiles of version 9, and later releases read both."""
LATCHED = (TF_STATIC, LEGEND)
"""Topics with one message, which a node that starts late must get too."""


def write_bag(messages: Iterable[tuple[int, Message]], about: Mapping[str, str], scratch: Path, folder: Path) -> None:
    """Writes messages, each with the nanosecond at which it is published. The bag grows under `scratch`, and comes
    into `folder` only when it is whole."""
    draft, connections = scratch / STEM, dict[str, Connection]()
    shutil.rmtree(draft, ignore_errors=True)  # a killed render leaves it
    writer = Writer(draft, version=VERSION, storage_plugin=StoragePlugin.MCAP)
    for key, value in about.items():
        writer.set_custom_data(key, value)
    try:
        with writer:
            for published, (topic, kind, data) in messages:
                if topic not in connections:
                    offers = [_offer(topic)]
                    connections[topic] = writer.add_connection(
                        topic, kind, typestore=TYPES, offered_qos_profiles=offers
                    )
                writer.write(connections[topic], published, data)
        for name in (BAG_NAME, METADATA_NAME):
            with replacing(folder / name) as whole:
                (draft / name).replace(whole)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _offer(topic: str) -> Qos:
    """Reliable, since best-effort subscribers hear that too, while reliable ones hear nothing else."""
    durability = QosDurability.TRANSIENT_LOCAL if topic in LATCHED else QosDurability.VOLATILE
    unlimited = QosTime(0, 0)
    return Qos(
        history=QosHistory.KEEP_LAST,
        depth=10,
        reliability=QosReliability.RELIABLE,
        durability=durability,
        deadline=unlimited,
        lifespan=unlimited,
        liveliness=QosLiveliness.AUTOMATIC,
        liveliness_lease_duration=unlimited,
        avoid_ros_namespace_conventions=False,
    )
