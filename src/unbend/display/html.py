"""A page as HTML: a whole report that works offline, or a fragment for a notebook."""

import base64
import hashlib
from importlib.resources import files
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from unbend import __version__
from unbend.arrays import Floats
from unbend.atomic import FilePath
from unbend.display.page import Page, Panel, Sketch
from unbend.errors import InputError, printable

# Programs that open these would take a report for a damaged file of their own.
_NOT_HTML = {
    *(".pdf", ".ps", ".eps", ".doc", ".docx", ".odt", ".rtf", ".ppt", ".pptx", ".xls", ".xlsx"),
    *(".png", ".svg", ".jpg", ".jpeg", ".gif", ".tif", ".tiff", ".webp"),
}


def check_report(path: FilePath) -> None:
    if (ending := Path(path).suffix.lower()) in _NOT_HTML:
        raise InputError(
            f"A report is HTML, not {ending}. Name an .html file; a browser prints it to PDF."
        )


def document(page: Page, remarks: list[str]) -> str:
    report = _TEMPLATES.get_template("report.html")
    script = _source("sort.js") if any(table.sketches for table in page.tables()) else ""
    return report.render(page=page, remarks=remarks, version=__version__, script=Markup(script))


def fragment(page: Page, remarks: list[str]) -> str:
    return _TEMPLATES.get_template("notebook.html").render(page=page, remarks=remarks)


def _image(panel: Panel) -> str:
    from unbend.display.figure import svg

    return "data:image/svg+xml;base64," + base64.b64encode(svg(panel)).decode()


def _source(name: str) -> str:
    return files("unbend.display").joinpath("templates", name).read_text(encoding="utf-8")


def _digest(script: str) -> str:
    """The page's policy lets only the script of this digest run."""
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()


def _sketch(sketch: Sketch) -> str:
    def places(x: Floats, y: Floats) -> list[str]:
        shown = np.isfinite(x + y)
        across, down = 4 + 132 * x[shown], 56 - 52 * y[shown].clip(-0.1, 1.1)
        return [f"{a:.0f} {b:.0f}" for a, b in zip(across.tolist(), down.tolist(), strict=True)]

    line = " ".join(places(np.linspace(0, 1, len(sketch.line)), sketch.line))
    dots = "".join(f"M{place}h0" for place in places(sketch.x, sketch.y))
    shapes = f'<polyline points="{line}"/><path d="{dots}"/>'
    return f'<svg viewBox="0 0 140 60" aria-hidden="true">{shapes}</svg>'


_TEMPLATES = Environment(
    loader=PackageLoader("unbend.display"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: printable(value) if type(value) is str else value,
)
_TEMPLATES.filters.update(image=_image, sketch=_sketch, digest=_digest)
