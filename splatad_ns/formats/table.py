"""Tables for a terminal, for Markdown and for a page, and the page itself. Users' text stays text in each."""

import base64
import io
import re
from collections.abc import Sequence
from importlib.resources import files
from typing import NamedTuple

import jinja2
import rich.table
from PIL import Image
from rich import box
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

LABEL_WIDTH, FIGURE_WIDTH, GAP, EDGES = 40, 8, 3, 2
"""In a terminal, a row's label is folded at the first of these, and no other column is squeezed below the second."""
FIGURE = re.compile(r"[-\d.,%×–]*")


class Table(NamedTuple):
    """The first column names the row. A rich console prints it, and `show` in page.html puts it on a page."""

    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]

    def markdown(self) -> str:
        """The table in GitHub's Markdown, under its title."""
        header, *rows = (f"| {' | '.join(map(markdown_text, row))} |" for row in (self.headings, *self.rows))
        return "\n".join([f"## {markdown_text(self.title)}", "", header, "|---" * len(self.headings) + "|", *rows])

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        """A table that cannot fit runs past the edge, and loses no cell if it is printed with `crop=False`."""
        headings, *rows = ([printable(cell) for cell in row] for row in (self.headings, *self.rows))
        table, widths = rich.table.Table(box=box.SIMPLE_HEAD, pad_edge=False), list[int]()
        for heading, *cells in zip(headings, *rows, strict=True):
            are_figures = widths and all(map(FIGURE.fullmatch, cells))
            table.add_column(Text(heading), overflow="fold", justify="right" if are_figures else "left")
            widths.append(max(map(cell_len, (heading, *cells))))
        label, *others = widths
        if console.is_terminal:
            label, others = min(label, LABEL_WIDTH), [min(width, FIGURE_WIDTH) for width in others]
        least = label + sum(GAP + width for width in others) + EDGES
        table.columns[0].width = label
        table.width = least if least > options.max_width else None
        for row in rows:
            table.add_row(*map(Text, row))
        yield Text(printable(self.title), "bold")
        yield table


def printable(text: str) -> str:
    """The text with spaces in place of line breaks and escape codes."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def markdown_text(text: str) -> str:
    """The text on one line, with all that Markdown would take for markup escaped."""
    return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", " ".join(text.split()))


def render_page(package: str, title: str, **values: object) -> str:
    """Fills a package's page.html, which continues the one beside this file. Every value is escaped."""
    text = "".join(files(each).joinpath("page.html").read_text("utf8") for each in (__package__, package))
    return jinja2.Template(text, autoescape=True).render(values, title=title, embedded=_embedded)


def _embedded(picture: Image.Image) -> str:
    picture.save(buffer := io.BytesIO(), "JPEG", quality=88, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"
