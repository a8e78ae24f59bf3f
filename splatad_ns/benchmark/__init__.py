"""Seeded workloads, timed whole and by stage, beside baselines and floors."""
