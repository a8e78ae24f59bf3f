"""The columns of the arrays that pass between the stages. They follow the structures of csrc/math/records.h."""

SPLAT_FLOATS = {"Camera": 12, "Lidar": 16}
CENTRE, CONIC, OPACITY, VELOCITY, DEPTH = slice(0, 2), slice(2, 5), 5, slice(6, 8), 8
CUTOFF = 9
"""The ½ Δᵀ conic Δ at which alpha is 1/255. It is negative for a splat that is never drawn."""
RADIUS = 10
"""A camera's only: gsplat's radius in pixels, before it is rounded up."""
Y_PER_HEIGHT = 14
"""A lidar's only: the parallax as a ray's origin rises."""

SUM_FLOATS, TRANSMITTANCE = 5, 0
"""Of `Sums`, which a ray gathers besides its features."""
