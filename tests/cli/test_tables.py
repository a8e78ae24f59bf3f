import html
import io
import re

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from splatad_ns.cli import terminal
from splatad_ns.formats.table import Table, render_page

FIGURES = ["26.70", "0.814", "0.193", "0.0123", "0.059", "0.967", "1.600", "104.1", "19.50"]


def shown(monkeypatch, width, is_terminal, *rows):
    console = Console(file=io.StringIO(), width=width, force_terminal=is_terminal, color_system=None)
    monkeypatch.setattr(terminal, "CONSOLE", console)
    terminal.show_table("Scores", ["", *(f"S{n}" for n in range(len(rows[0]) - 1))], rows)
    return console.file.getvalue().splitlines()


@pytest.mark.parametrize(("width", "is_terminal"), [(20, True), (80, True), (120, True), (160, False)])
@pytest.mark.parametrize("label", ["x" * 70, "x" * 300, "東" * 90, "xx " * 60])
@pytest.mark.parametrize("place", [0, 1])
def test_a_long_label_leaves_every_score_whole(monkeypatch, width, is_terminal, label, place):
    row = ["car", "car", *FIGURES]
    row[place] = label
    lines = shown(monkeypatch, width, is_terminal, row, ["van", "van", *FIGURES])
    assert sum(line.split()[-len(FIGURES) :] == FIGURES for line in lines) == 2
    assert "".join(lines).count(label[0]) == label.count(label[0])
    assert is_terminal or any(label.strip() in line for line in lines)


def test_a_table_that_can_fit_the_terminal_does_and_keeps_a_uuid_on_one_line(monkeypatch):
    uuid = "0633a338-f50d-41ca-a387-3100f81bb251"
    lines = shown(monkeypatch, 80, True, [uuid, "a long label " * 9, "26.70"], ["x" * 200, "car", "26.70"])
    assert max(map(len, lines)) <= 80 and any(uuid in line for line in lines)


def test_a_title_a_heading_and_a_cell_stay_text_in_a_terminal_in_markdown_and_on_a_page():
    text = "[/red] <b>a|b</b> *c* :car: &lt;"
    table = Table(text, [text, text], [[text, text]])
    console = Console(file=io.StringIO(), width=200)
    console.print(table._replace(title=f"{text}\x1b[2J"))
    assert console.file.getvalue().count(text) == 5 and "\x1b" not in console.file.getvalue()
    page = render_page("splatad_ns.evaluation", "Scores", tables=[table], sections={})
    for shown in (MarkdownIt().enable("table").render(table.markdown()), page):
        assert [html.unescape(each) for each in re.findall(r"<(?:h2|th|td)>([^<]*)</", shown)] == [text] * 5
