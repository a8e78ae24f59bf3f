"""`splatad actors`."""

from pathlib import Path

import numpy as np

from splatad_ns.cli.terminal import say, show_table


def actors(run: Path, /) -> None:
    """List a scene's actors by track id, with where each is when the vehicle passes nearest, and which of its sides
    the cameras saw: Front, Left, Back and Right. In a scene without cameras, those that the lidars saw.

    Args:
        run: A run's folder, its config.yml or a scene file.
    """
    from splatad_ns.simulation import Simulator  # PyTorch would slow the other verbs

    simulator = Simulator.load(run, "cpu")
    (start, end), moving, rows = simulator.span, {track.id for track in simulator.recording.actors}, []
    for track in simulator.actors.values():
        first, last = track.trajectory.times[[0, -1]].clip(start, end)
        times = np.linspace(first, last, 100)
        places = (np.linalg.inv(simulator.ego.at(times)) @ track.trajectory.at(times))[:, :2, 3]
        nearest = np.linalg.norm(places, axis=1).argmin()
        size, state = "{:.1f} × {:.1f} × {:.1f}".format(*track.size), "moves" if track.id in moving else "parked"
        figures = (f"{value:z.1f}" for value in (first, last, times[nearest], *places[nearest]))
        sides = simulator.sides_seen(track.id, "camera" if simulator.cameras else "lidar")
        rows.append(
            [track.id, track.label, state, size, *figures, "".join(side[0].upper() for side in sides) or "none"]
        )
    say(f"{simulator.recording.name}: {start:.2f} s to {end:.2f} s", "bold")
    say(f"Cameras: {', '.join(simulator.cameras) or 'none'}. Lidars: {', '.join(simulator.lidars) or 'none'}.")
    headings = ("Id", "Label", "State", "Size, m", "From, s", "To, s", "Nearest, s", "Ahead, m", "Left, m", "Seen")
    show_table("Actors", headings, rows)
