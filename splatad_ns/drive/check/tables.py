"""A check's figures in words, for the terminal and the page alike."""

from collections.abc import Iterator

from splatad_ns.drive.check.summary import Json
from splatad_ns.formats.table import Table


def headline(check: Json) -> str:
    """The log's name, duration, length and count of actors."""
    tracks = f"{len(check['actors'])} actors among {len(check['actors']) + len(check['other_tracks'])} tracks"
    return f"{check['name']}: {check['duration']:,.2f} s, {check['distance']:,.1f} m, {tracks}"


def verdict(check: Json) -> str:
    """Says whether there are warnings to mend."""
    count = len(check["warnings"])
    return f"{count} warning(s). Mend them before training." if count else "Nothing looks wrong."


def tables(check: Json) -> list[Table]:
    """The cameras, the lidars with how each is read, and the actors."""
    lidars, common = check["lidars"], ["Name", "Frames", "Rate"]
    everything = [
        Table("Cameras", [*common, "Size", "View", "Readout", "Masked"], [_camera(each) for each in check["cameras"]]),
        Table("Lidars", [*common, "Returns", "Dropped", "Residual", "Mismatch"], [_lidar(each) for each in lidars]),
        *map(_values, lidars),
        Table("Actors", ["Track id", "Label", "Seen", "Travels"], [_actor(each) for each in check["actors"]]),
    ]
    return [table for table in everything if table.rows]


def beams(check: Json) -> Iterator[Table]:
    """The elevation and the height of each beam, for each lidar whose model was fitted."""
    for lidar in check["lidars"]:
        if model := lidar["model"]:
            pairs = enumerate(zip(model["elevations_deg"], model["heights"], strict=True))
            rows = [[str(beam), f"{elevation:.3f}°", f"{height:.3f} m"] for beam, (elevation, height) in pairs]
            yield Table(f"The beams of {lidar['name']}", ["Beam", "Elevation", "Height"], rows)


def _sensor(sensor: Json) -> list[str]:
    frames = f"{sensor['frames']} ({sensor['first_frame']}–{sensor['last_frame']})"
    return [sensor["name"], frames, f"{sensor['rate']:.3g} Hz" if sensor["rate"] else "–"]


def _camera(camera: Json) -> list[str]:
    size, view = f"{camera['width']}×{camera['height']}", f"{camera['field_of_view_deg']:.0f}°"
    masked = f"{camera['masked_share']:.0%}" + (" (found)" if camera["mask_found"] else "")
    return [*_sensor(camera), size, view, f"{camera['readout_time'] * 1e3:.0f} ms", masked]


def _lidar(lidar: Json) -> list[str]:
    mismatch = "–" if lidar["mismatch"] is None else f"{lidar['mismatch'] * 100:.1f} cm"
    residual = f"{lidar['model']['residual_deg']:.3f}°" if lidar["model"] else "–"
    return [*_sensor(lidar), f"{lidar['returns_per_sweep']:,}", f"{lidar['dropped_share']:.1%}", residual, mismatch]


def _values(lidar: Json) -> Table:
    rows = [[key, each["value"], each["source"]] for key, each in lidar["values"].items()]
    return Table(f"How {lidar['name']} is read", ["Key", "Value", "Source"], rows)


def _actor(actor: Json) -> list[str]:
    return [actor["id"], actor["label"], f"{actor['start']:.1f}–{actor['end']:.1f} s", f"{actor['distance']:.1f} m"]
