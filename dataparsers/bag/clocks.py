"""Puts the stamps of a bag's topics on one clock, or says why they are not."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from jaxtyping import Int64

from splatad_ns.dataparsers.bag.rig import RigFile
from splatad_ns.dataparsers.bag.storage import NANOSECONDS, Storage
from splatad_ns.drive.log import LogError

LATENCY = 1.5 * NANOSECONDS
"""By so much may one topic's messages take longer to reach the recorder than another's."""
FASTEST_REPLAY = 10
"""A bag may have been played and recorded again, at up to so many times its speed."""

Times = Int64[np.ndarray, "T 2"]
"""When each message was received, and its stamp, in nanoseconds."""


@dataclass(frozen=True)
class Clocks:
    storage: Storage
    rig: RigFile

    def corrected(self, topic: str, times: Times) -> Times:
        """The times with the stamps as the rig file's `clocks` has them."""
        (received, stamps), change = times.T, self.rig.keys.clocks.get(topic, 0.0)
        if change is None:
            return np.column_stack([received, received])
        if abs(change) > 4e9:
            raise LogError(f"{self.rig.path} moves the clock of {topic} by {change:g} s. Give seconds.")
        return np.column_stack([received, stamps + round(change * NANOSECONDS)])

    def check(self, topics: Mapping[str, Times]) -> None:
        """Raises a `LogError` unless each topic's stamps run with the recorder's clock, and agree with the others'."""
        for topic, times in topics.items():
            self._check_running(topic, times)
        # The recorder's clock is believed, if any topic keeps to it.
        reference = min(topics, key=lambda topic: max(abs(_latency(topics[topic])), LATENCY))
        for topic, times in topics.items():
            ahead = _latency(topics[reference]) - _latency(times)
            received, stamped = np.abs(np.median(times, axis=0) - np.median(topics[reference], axis=0))
            # In bags that were merged afterwards, it is the receive times that disagree.
            if abs(ahead) > LATENCY and (stamped > received or overlap(times[:, 0], topics[reference][:, 0])):
                change = (self.rig.keys.clocks.get(topic) or 0.0) - ahead / NANOSECONDS
                gap = f"{abs(ahead) / NANOSECONDS:,.2f} s {'ahead of' if ahead > 0 else 'behind'}"
                raise LogError(
                    f"{self.storage.path}: the clocks disagree. The stamps of {topic} are {gap} those of {reference}. "
                    f"Put `clocks: {{{topic}: {change:.3f}}}` into {self.rig.path}, or the exact seconds if you know "
                    "them: this figure comes from the times at which the messages were received."
                )

    def _check_running(self, topic: str, times: Times) -> None:
        cure = f"`clocks: {{{topic}: received}}` in {self.rig.path} dates its messages by their arrival"
        if len(times) > 2 and len(np.unique(times[:, 1])) <= len(times) / 2:
            raise LogError(f"{self.storage.path}: most stamps of {topic} repeat, so they date nothing. {cure}.")
        if len(times) < 3:
            return
        received, stamped = np.diff(times, axis=0).T / NANOSECONDS
        allowed = FASTEST_REPLAY * (received + np.median(stamped)) + LATENCY / NANOSECONDS
        if len(jumps := np.flatnonzero((stamped < -LATENCY / NANOSECONDS) | (stamped > allowed))):
            at = self.storage.seconds_in(int(times[jumps[0] + 1, 0]))
            raise LogError(
                f"{self.storage.path}: the clock of {topic} jumps by {stamped[jumps[0]]:+,.2f} s at {at:.2f} s into "
                f"the bag. Take the part before or after that with --end or --start. Or {cure}."
            )


def overlap(first: Int64[np.ndarray, " A"], second: Int64[np.ndarray, " B"]) -> bool:
    """Whether two runs of times have a moment in common."""
    return bool(first.min() <= second.max() and second.min() <= first.max())


def _latency(times: Times) -> float:
    return float(np.median(times[:, 0] - times[:, 1]))
