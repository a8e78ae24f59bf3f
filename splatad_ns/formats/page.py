"""Reports as one HTML file that needs no other."""

import base64
import io
from importlib.resources import files

import jinja2
from PIL import Image


def render_page(package: str, title: str, **values: object) -> str:
    """Fills a package's page.html, which continues the one beside this file. Every value is escaped."""
    text = "".join(files(each).joinpath("page.html").read_text("utf8") for each in (__package__, package))
    return jinja2.Template(text, autoescape=True).render(values, title=title, embedded=_embedded)


def _embedded(picture: Image.Image) -> str:
    picture.save(buffer := io.BytesIO(), "JPEG", quality=88, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"
