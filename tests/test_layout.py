"""Rules of the code's layout that import-linter's layers do not cover."""

import re
from pathlib import Path

import grimp
import numpy as np
from scipy.sparse import csgraph

ROOT = Path(__file__).parents[1]


def test_the_only_import_cycle_is_nerfstudios_between_a_trainer_and_its_config():
    """Late imports, and those for type checking, count."""
    graph = grimp.build_graph("splatad_ns", cache_dir=None)
    modules = sorted(graph.modules)
    imported = [graph.find_modules_directly_imported_by(module) for module in modules]
    edges = np.array([[other in each for other in modules] for each in imported])
    _, labels = csgraph.connected_components(edges, connection="strong")
    in_cycles = {module for module, label in zip(modules, labels, strict=True) if (labels == label).sum() > 1}
    assert in_cycles == {"splatad_ns.plugin.experiment", "splatad_ns.plugin.trainer"}


def test_few_files_know_a_pinholes_intrinsics():
    """All others ask the lens, so that a new lens model reaches them."""
    sources = [path for folder in ("splatad_ns", "dataparsers") for path in (ROOT / folder).rglob("*")]
    sources = [path for path in sources if path.suffix in (".py", ".h", ".cu", ".cuh", ".cpp")]
    readers = [path.name for path in sources if re.search(r"\b[fc][xy]\b", path.read_text("utf8"))]
    assert "lens.py" in readers and len(readers) <= 12, readers


def test_the_papers_equations_are_where_the_docs_say():
    page = (ROOT / "docs/architecture.md").read_text("utf8")
    places = re.findall(r"\| `([\w/]+\.(?:py|h))` \| `(\w+)` \|$", page, re.MULTILINE)
    assert len(places) > 15
    for file, name in places:
        path = ROOT / "splatad_ns" / (f"kernels/csrc/{file}" if file.endswith(".h") else file)
        assert re.search(rf"(def|class|SPLAT_FN \S+) {name}\(", path.read_text("utf8")), (file, name)
