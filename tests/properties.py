"""Hypothesis, set to draw the same few examples on every run. SPLATAD_SEARCH=20 draws 20 times as many new ones."""

import os

import pytest

hypothesis = pytest.importorskip("hypothesis")  # the GPU check's hosts lack it

SEARCH = int(os.environ.get("SPLATAD_SEARCH", 0))


def for_all(*strategies, examples=25, **named):
    """As `hypothesis.given`."""
    settings = hypothesis.settings(
        max_examples=examples * (SEARCH or 1),
        derandomize=not SEARCH,
        database=None,
        deadline=None,
        suppress_health_check=[hypothesis.HealthCheck.too_slow],
    )
    return lambda test: settings(hypothesis.given(*strategies, **named)(test))
