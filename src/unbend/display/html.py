"""A page as HTML: a whole report that works offline, or a fragment for a notebook."""

import base64
import hashlib
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from jinja2.utils import htmlsafe_json_dumps
from markupsafe import Markup

from unbend import __version__
from unbend.arrays import Floats
from unbend.atomic import FilePath
from unbend.display.alternative import described
from unbend.display.explorer import Explorer
from unbend.display.page import LEVEL, Page, Panel, Sketch, Table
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


def document(page: Page, remarks: list[str], explorer: Explorer | str = "") -> str:
    """`explorer` may be the reason why the page has none."""
    scripts = [_source("sort.js")] if any(table.sketches for table in page.tables()) else []
    if isinstance(explorer, Explorer):
        scripts += [_source("chart.js"), _source("explorer.js"), _call(explorer)]
    shown = {"page": page, "remarks": remarks, "explorer": explorer, "version": __version__}
    return _TEMPLATES.get_template("report.html").render(shown, script=Markup("".join(scripts)))


def fragment(page: Page, remarks: list[str]) -> str:
    return _TEMPLATES.get_template("notebook.html").render(page=page, remarks=remarks)


def _call(explorer: Explorer) -> str:
    """Return the statement that starts the explorer. Text in it cannot end the script element."""
    data: dict[str, Any] = asdict(explorer) | {"level": LEVEL}
    functions = [data[key].pop("source") for key in ("predict", "read_back") if data[key]]
    return f"explore({htmlsafe_json_dumps(data)}, {', '.join(functions)});\n"


def _image(panel: Panel, narrow: bool = False) -> str:
    from unbend.display.figure import svg

    return "data:image/svg+xml;base64," + base64.b64encode(svg(panel, narrow)).decode()


def _width(shown: Table) -> int:
    """Return the fewest characters across which a table fits. Only text may take several lines."""

    def least(cell: str, is_number: bool) -> int:
        return len(cell) if is_number else max([len(cell) // 4, *map(len, cell.split())])

    widths = [least(heading, False) for heading in shown.header]
    for row in shown.rows:
        widths = [max(widths[k], least(cell, k in shown.numeric)) for k, cell in enumerate(row)]
    return sum(widths) + 2 * len(widths) + (14 if shown.sketches else 0)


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
_TEMPLATES.filters.update(
    image=_image, described=described, width=_width, sketch=_sketch, digest=_digest
)
