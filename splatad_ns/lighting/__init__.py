"""Deferred relighting: a G-buffer, lights, shadow maps and shading. docs/lighting.md describes it for users.

`surfaces`, `scenery`, `casters` and `ellipsoids` know of Gaussians. Other geometry is lit by filling a `GBuffer`, and
casts shadows as a `Caster`.
"""
