"""What `ns-export` is given of the scene."""

from splatad_ns.scene.snapshot import INVISIBLE, Snapshot, snapshot

__all__ = ["INVISIBLE", "Snapshot", "snapshot"]
