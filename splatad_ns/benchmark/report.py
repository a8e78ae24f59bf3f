"""A benchmark's figures as tables."""

from splatad_ns.benchmark.suite import Json
from splatad_ns.formats.table import Table


def stage_table(case: Json) -> Table:
    """One case's time in each stage, beside the floor."""
    title = (
        f"{case['name']}: {case['gaussians']:,} Gaussians, {case['splats']:,} in view, {case['pairs']:,} tile entries, "
        f"{case['contributions_per_ray']:.0f} to a ray"
    )
    rows = [[name, _ms(stage["seconds"]), _ms(stage["floor_seconds"])] for name, stage in case["stages"].items()]
    return Table(title, ["Stage", "ms", "Floor, ms"], rows)


def summary_table(results: Json) -> Table:
    """Each case's time and memory, and how many times faster it is than each baseline."""
    baselines, rows = dict.fromkeys(name for case in results["cases"] for name in case["baselines"]), []
    for case in results["cases"]:
        seconds, peak = case["seconds"], case["peak_bytes"]
        speedups = (f"{taken / seconds:.2f}×" if (taken := case["baselines"].get(name)) else "" for name in baselines)
        figures = (f"{value:.2f}" for value in (seconds * 1e3, case["units"], case["rays_per_second"] / 1e6))
        rows.append([case["name"], f"{case['gaussians']:,}", *figures, f"{peak / 1e9:.2f}" if peak else "", *speedups])
    headings = ["Case", "Gaussians", "ms", "Units", "M rays/s", "Peak GB", *(f"Against {name}" for name in baselines)]
    return Table("Medians", headings, rows)


def footer(results: Json) -> str:
    """The cost of lighting, if that was timed, and the machine with its own rates."""
    machine = results["machine"]
    costs = [f"{case['seconds'] / t:.2f}" for case in results["cases"] if (t := case["baselines"].get("unlit"))]
    lighting = f"A lit frame costs {' and '.join(costs)} times an unlit one. " if costs else ""
    return (
        f"{lighting}{machine['device']}, {machine['backend']}, {machine['threads']} threads, "
        f"PyTorch {machine['pytorch']}. One unit is {machine['unit_seconds'] * 1e3:.4g} ms; "
        f"a copy moves {machine['bytes_per_second'] / 1e9:.3g} GB/s."
    )


def _ms(seconds: float | None) -> str:
    return "" if seconds is None else f"{seconds * 1e3:.2f}"
