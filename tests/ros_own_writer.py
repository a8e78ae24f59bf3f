"""Writes pickled messages with ROS 1's own `rosbag`. It runs under the system's Python, which has that package."""

import importlib
import pickle
import sys

import genpy
import rosbag


def made(kind, fields):
    if kind == "time":
        return genpy.Time(fields["sec"], fields["nanosec"])
    if "/" not in kind:
        return fields
    if kind.endswith("[]"):
        return [made(kind[:-2], each) for each in fields]
    package, *_, name = kind.split("/")
    message = getattr(importlib.import_module(f"{package}.msg"), name)()
    for slot, slot_kind in zip(message.__slots__, message._slot_types, strict=True):
        if slot.lower() in fields:
            setattr(message, slot, made(slot_kind, fields[slot.lower()]))
    return message


if __name__ == "__main__":
    with rosbag.Bag(sys.argv[1], "w", compression="lz4") as bag:
        for topic, kind, received, fields in pickle.load(sys.stdin.buffer):
            bag.write(topic, made(kind, fields), genpy.Time(*divmod(received, 10**9)))
