import json
import math

import pytest
from markdown_it import MarkdownIt

from splatad_ns.batch import paper, report
from splatad_ns.batch.schema import validate
from splatad_ns.batch.summary import Figure, summarise
from splatad_ns.batch.worker import Outcome


@pytest.fixture
def pooled(jobs_of):
    """From each log's scores by seed. Logs whose name begins with p are PandaSet's."""

    def pool(scores, variant=None, protocol="novel_view"):
        logs = [{"name": name, "data": "x"} | ({"dataset": "PandaSet"} if name[0] == "p" else {}) for name in scores]
        content = {"logs": logs, "seeds": [0, 1], "variants": [variant or {"name": "v"}]}
        outcomes = [
            Outcome(job, {protocol: found}) if (found := scores[job.log][job.seed]) else Outcome(job, error="Bad.")
            for job in jobs_of(**content)
        ]
        return summarise(validate(content, "batch"), outcomes), outcomes

    return pool


def psnr(*values):
    return [value and {"psnr": value} for value in values]


def test_the_spread_is_between_seeds_and_not_between_logs(pooled):
    rows, _ = pooled({"p1": psnr(20, 22), "p2": psnr(30, 32), "k": psnr(10, 6)})
    assert {row.dataset: row.metrics["psnr"] for row in rows} == {
        "PandaSet": Figure(26, pytest.approx(math.sqrt(2)), 2),
        "k": Figure(8, pytest.approx(math.sqrt(8)), 1),
        None: Figure(20, 0, 3),
    }
    assert not any(row.paper for row in rows)


def test_a_missing_seed_or_metric_shows_and_does_not_skew(pooled):
    both = [{"psnr": 20, "ssim": 0.5}] * 2
    rows, outcomes = pooled({"p1": both, "p2": psnr(40, None), "p3": [{"psnr": 30, "ssim": math.nan}] * 2})
    assert report.tables(rows)[0].rows == [["v", "PandaSet", "2 of 3", "25.00 ± 0.00", "0.500 ± 0.000*"]]
    assert "Failed: v, p2, seed 1: Bad." in report.as_markdown(rows, outcomes, 2)
    stored = json.loads(report.as_json(rows, outcomes), parse_constant=pytest.fail)
    assert [job["error"] for job in stored["jobs"]] == [None, None, None, None, "Bad.", None]


@pytest.mark.parametrize(
    ("row", "protocol", "expected"),
    [
        ("Full", "novel_view", [26.70, None, 27.54]),
        ("Full", "reconstruction", [29.74, None, None]),
        ("Full", "training_frames", [None, None, None]),
        ("No MCMC", "novel_view", [None, None, 27.35]),
    ],
)
def test_the_papers_figures_stand_beside_the_rows_that_it_has(pooled, row, protocol, expected):
    rows, _ = pooled({"p": psnr(1, 2), "k": psnr(1, 2)}, {"name": "v", "paper": row}, protocol)
    assert [each.paper and each.paper.metrics["psnr"] for each in rows] == expected
    shown = [float(line[3]) for line in report.tables(rows)[0].rows if line[0] != "v"]
    assert shown == list(filter(None, expected))


@pytest.mark.parametrize(
    ("datasets", "row", "said"),
    [
        (["nuScenes"], "Full", {"lidar blur", "not been confirmed"}),
        (["PandaSet", "nuScenes"], "No MCMC", {"lidar blur", "not been confirmed", "pedestrians", "has no cap"}),
        (["Argoverse 2"], "Full", {"lidar blur", "pedestrians"}),
        (["nuScenes"], None, set()),
    ],
)
def test_the_papers_rows_come_with_the_differences_that_concern_them(jobs_of, datasets, row, said):
    logs = [{"name": name, "data": "x", "dataset": name} for name in datasets]
    content = {"logs": logs, "variants": [{"name": "v", "paper": row}]}
    outcomes = [Outcome(job, {"novel_view": {"psnr": 20}}) for job in jobs_of(**content)]
    rows = summarise(validate(content, "batch"), outcomes)
    for text in (report.as_markdown(rows, outcomes, 1), report.as_json(rows, outcomes)):
        assert {
            words for words in ("lidar blur", "not been confirmed", "pedestrians", "has no cap") if words in text
        } == said


def test_the_papers_datasets_average_to_its_full_row():
    datasets = [paper.of_dataset("novel_view", "Full", name) for name in ("PandaSet", "Argoverse 2", "nuScenes")]
    for metric, value in paper.overall("novel_view", "Full").metrics.items():
        mean = sum(each.metrics[metric] for each in datasets) / 3
        assert mean == pytest.approx(value, rel=0.02, abs=0.004)


def test_names_stay_text_in_markdown(pooled):
    rows, outcomes = pooled({"k": psnr(1, 2)}, {"name": "a|b *c* <i>\n[d](e)"})
    page = MarkdownIt().enable("table").render(report.as_markdown(rows, outcomes, 2))
    assert "<td>a|b *c* &lt;i&gt; [d](e)</td>\n<td>k</td>" in page
