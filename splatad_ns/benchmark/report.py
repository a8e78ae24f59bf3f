"""A benchmark's figures as tables."""

from rich import box
from rich.table import Column, Table

from splatad_ns.benchmark.suite import Json


def machine_line(results: Json) -> str:
    machine = results["machine"]
    return (
        f"{machine['device']}, {machine['backend']}, {machine['threads']} threads, PyTorch {machine['pytorch']}. "
        f"One unit is {machine['unit_seconds'] * 1e3:.4g} ms; "
        f"a copy moves {machine['bytes_per_second'] / 1e9:.3g} GB/s."
    )


def stage_table(case: Json) -> Table:
    title = (
        f"{case['name']}: {case['gaussians']:,} Gaussians, {case['splats']:,} in view, {case['pairs']:,} tile entries, "
        f"{case['contributions_per_ray']:.0f} to a ray"
    )
    table = _table(title, "Stage", "ms", "Floor, ms")
    for name, stage in case["stages"].items():
        floor = stage["floor_seconds"]
        table.add_row(name, f"{stage['seconds'] * 1e3:.2f}", "" if floor is None else f"{floor * 1e3:.2f}")
    table.min_width = len(title)
    return table


def summary_table(results: Json) -> Table:
    baselines = list(dict.fromkeys(name for case in results["cases"] for name in case["baselines"]))
    headings = ("Case", "Gaussians", "ms", "Units", "M rays/s", "Peak GB", *(f"Against {name}" for name in baselines))
    table = _table("Medians", *headings)
    for case in results["cases"]:
        seconds, peak = case["seconds"], case["peak_bytes"]
        speedups = (f"{taken / seconds:.2f}×" if (taken := case["baselines"].get(name)) else "" for name in baselines)
        figures = (f"{value:.2f}" for value in (seconds * 1e3, case["units"], case["rays_per_second"] / 1e6))
        table.add_row(case["name"], f"{case['gaussians']:,}", *figures, f"{peak / 1e9:.2f}" if peak else "", *speedups)
    costs = [f"{case['seconds'] / t:.2f}" for case in results["cases"] if (t := case["baselines"].get("unlit"))]
    table.caption = f"A lit frame costs {' and '.join(costs)} times an unlit one." if costs else None
    return table


def _table(title: str, first: str, *others: str) -> Table:
    columns = Column(first), *(Column(heading, justify="right") for heading in others)
    return Table(*columns, title=title, title_justify="left", title_style="bold", box=box.SIMPLE_HEAD, pad_edge=False)
