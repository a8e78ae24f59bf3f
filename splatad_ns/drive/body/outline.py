"""The best region along the borders of an image, by dynamic programming."""

import numpy as np

from splatad_ns.drive.body.edges import Map, Pixels

LARGEST_SHARE = 2 / 3
"""Of the image. Without a limit, a region could take all of it, and so have no outline to pay for."""


def border_region(gains: Map, costs: Map, least: float) -> Pixels:
    """The region that earns the most `gains` by its pixels, less the `costs`, none negative, along its outline.

    It is grown from one border at a time, the most rewarding first, while one adds a profit of at least `least`.
    """
    region = np.zeros(gains.shape, dtype=bool)
    for _ in range(4):
        left_gains, left_costs = np.where(region, 0, gains), np.where(region, 0, costs)
        options = []
        for quarters in range(4):
            profit, part = _from_top(np.rot90(left_gains, quarters), np.rot90(left_costs, quarters))
            grown = region | np.rot90(part, -quarters)
            if profit >= least and grown.mean() <= LARGEST_SHARE:
                options.append((profit, grown))
        if not options:
            break
        _, region = max(options, key=lambda option: option[0])
    return region


def _from_top(gains: Map, costs: Map) -> tuple[float, Pixels]:
    """The profit and the pixels of the best region that holds the first rows of each column: any number, or none."""
    height, width = gains.shape
    above = ((1, 0), (0, 0))
    earned = np.pad(gains.cumsum(axis=0) - costs, above)
    climbs = np.pad(costs.cumsum(axis=0), above)

    # best[d, x] is the greatest profit of the columns up to x, if x holds d rows.
    best = earned.copy()
    for x in range(1, width):
        before, climb = best[:, x - 1], climbs[:, x]
        deeper = np.maximum.accumulate(before + climb) - climb
        shallower = np.maximum.accumulate((before - climb)[::-1])[::-1] + climb
        best[:, x] += np.maximum(deeper, shallower)

    depths = np.full(width, best[:, -1].argmax())
    for x in range(width - 1, 0, -1):
        depths[x - 1] = (best[:, x - 1] - np.abs(climbs[:, x] - climbs[depths[x], x])).argmax()
    return float(best[:, -1].max()), np.arange(height)[:, None] < depths
