"""The street's plan. It runs along x without end, and a side street crosses it at the start of every block."""

BLOCK_LENGTH = 80.0
LANE_WIDTH = 3.4
EGO_LANE, FAST_LANE, ONCOMING_LANE = -LANE_WIDTH, 0.0, LANE_WIDTH
"""The y of each lane's middle."""
PARKING = 6.2
"""The |y| of parked cars."""
KERB = 7.3
"""The |y| at which the pavement starts."""
KERB_HEIGHT = 0.14
FOOTPATH = 9.3
"""The |y| about which people walk."""
FRONTAGE = 11.4
"""The least |y| of a building's wall."""
SIDE_STREET = 4.0
"""Half of a side street's width."""
REACH = 160.0
"""Metres beyond which a ray hits nothing. It bounds the cost of a capture."""
