"""Hypothesis, set to draw the same few examples on every run. SPLATAD_SEARCH=20 draws 20 times as many new ones."""

import os

import hypothesis
from hypothesis.internal.conjecture import providers

SEARCH = int(os.environ.get("SPLATAD_SEARCH", 0))
if not SEARCH:  # it also draws the constants of whichever modules happen to be imported, and has no setting for that
    providers.is_local_module_file = lambda path: False


def for_all(*strategies, examples=25, **named):
    """As `hypothesis.given`."""
    settings = hypothesis.settings(
        max_examples=examples * (SEARCH or 1),
        derandomize=not SEARCH,
        database=None,
        deadline=None,
        suppress_health_check=[hypothesis.HealthCheck.too_slow, hypothesis.HealthCheck.function_scoped_fixture],
    )
    return lambda test: settings(hypothesis.given(*strategies, **named)(test))
