"""A page as HTML: a whole report that works offline, or a fragment for a notebook."""

import base64
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from unbend import __version__
from unbend.atomic import FilePath
from unbend.display.page import Page, Panel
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
    return report.render(page=page, remarks=remarks, version=__version__)


def fragment(page: Page, remarks: list[str]) -> str:
    return _TEMPLATES.get_template("notebook.html").render(page=page, remarks=remarks)


def _image(panel: Panel) -> str:
    from unbend.display.figure import svg

    return "data:image/svg+xml;base64," + base64.b64encode(svg(panel)).decode()


_TEMPLATES = Environment(
    loader=PackageLoader("unbend.display"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: printable(value) if type(value) is str else value,
)
_TEMPLATES.filters["image"] = _image
