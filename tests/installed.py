"""Makes a package's entry points discoverable without installing it."""

import tomllib


def declare(folder, name, pyproject):
    """Writes the metadata that pip would write for the text of a pyproject.toml. `folder` must be on the path."""
    metadata = folder / f"{name}-0.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 0\n")
    lines = []
    for group, entries in tomllib.loads(pyproject)["project"]["entry-points"].items():
        lines += [f"[{group}]", *(f"{entry} = {target}" for entry, target in entries.items())]
    (metadata / "entry_points.txt").write_text("\n".join(lines))
