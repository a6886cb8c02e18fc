"""The check on a report's file name. It imports little, so a command can run it before any work."""

from pathlib import Path

from unbend.atomic import FilePath
from unbend.errors import InputError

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
