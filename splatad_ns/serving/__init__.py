"""Serves a `Simulator` to closed-loop simulators, in the protocols that they speak."""
