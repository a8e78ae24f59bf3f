"""Fitting a scene to a drive: seeding, losses, densification, the optimiser and one training step."""
