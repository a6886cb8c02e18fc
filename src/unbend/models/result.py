"""What every result can do."""

import datetime as dt
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from unbend.arguments import flag
from unbend.arrays import Record
from unbend.atomic import FilePath, locked, replacing
from unbend.display.explorer import Explorer
from unbend.display.page import Page
from unbend.errors import InputError
from unbend.export import files
from unbend.export.program import Program
from unbend.passes.threads import serial_blas
from unbend.storage import archive

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Result(ABC):
    """What an analysis returns. Print it for its summary.

    Attributes:
        n_rows: The rows used.
        n_dropped: The rows left out for a missing value or a weight of 0.
        warnings: The text of each DataWarning that the analysis gave.
        remarks: What the reader made of a file: titles left out, decimal commas and the like.
    """

    if TYPE_CHECKING:  # a field or a property, as suits the result

        @property
        def n_rows(self) -> int: ...
        @property
        def n_dropped(self) -> int: ...
        @property
        def warnings(self) -> list[str]: ...
        @property
        def remarks(self) -> list[str]: ...

    @abstractmethod
    def page(self) -> Page:
        """Return the findings, for the summary, the figure and the report."""

    def explorer(self) -> Explorer | None:
        """Return the part of the report that predicts, if this result does."""
        return None

    @abstractmethod
    def _facts(self) -> dict[str, Any]:
        """What `to_dict` holds besides the attributes that all results have."""

    def to_dict(self) -> dict[str, Any]:
        """The findings as JSON's own types. A number that is not finite is None."""
        names = "n_rows", "n_dropped", "warnings", "remarks"
        common = {name: getattr(self, name) for name in names}
        return dict(jsonable(self._facts() | common))

    def plot(self) -> "Figure":
        """A Matplotlib figure of the findings."""
        from unbend.display.figure import draw

        return draw(self.page().panels())

    def report(self, path: FilePath) -> None:
        """Write one HTML file that works offline. A model's predicts for its reader's settings."""
        from unbend.display.html import check_report, document

        check_report(path)
        try:
            with serial_blas():
                explorer: Explorer | str = self.explorer() or ""
        except InputError as error:
            explorer = f"This page cannot predict for other settings. {error}"
        text = document(self.page(), self.remarks, explorer)
        with replacing(path) as file:
            file.write(text.encode(errors="replace"))

    def __repr__(self) -> str:
        from unbend.display.text import summary

        return summary(self.page(), self.warnings, self.remarks)

    def _repr_html_(self) -> str:
        from unbend.display.html import fragment

        return fragment(self.page(), self.remarks)


class Model(Result):
    """A result that can be saved."""

    _origin: tuple[Path, bytes] | None = None  # the file that it was loaded from, as it was then
    _keeps_rows = False  # whether that file had training rows

    def save(self, path: FilePath, *, rows: bool | None = None) -> None:
        """Write the model to one file, which `unbend.load` opens.

        The file holds no training row, except that a law and a remainder keep their points.

        Args:
            path: The file. If the model was loaded from it, it must not have changed since.
            rows: True keeps some training rows, to draw as dots. By default they are kept only if
                the model was loaded with some.

        Example:
            >>> import tempfile, unbend
            >>> line = unbend.fit_curve([0, 1, 2, 3], [1.1, 2.9, 4.9, 7.1], degree=1)
            >>> with tempfile.TemporaryDirectory() as folder:
            ...     line.save(f"{folder}/line.unbend")
            ...     unbend.load(f"{folder}/line.unbend").n_rows
            4
        """
        rows = self._keeps_rows if rows is None else flag("rows", rows)
        record = self.record(rows) | {"keeps_rows": rows}
        if not self._origin or self._origin[0] != Path(path).expanduser().resolve():
            archive.write(path, record)
            return
        with locked(path):
            if archive.fingerprint(path) not in (None, self._origin):
                raise InputError(
                    f"{path} has changed since this model was loaded from it, and saving would "
                    "lose that change. Load it again and repeat your update, or save under another "
                    "name."
                )
            archive.write(path, record)
            self.came_from(archive.fingerprint(path), rows)

    def came_from(self, origin: tuple[Path, bytes] | None, with_rows: bool) -> Self:
        """Remember the file that holds this model."""
        vars(self).update(_origin=origin, _keeps_rows=with_rows)  # some results are frozen
        return self

    @abstractmethod
    def record(self, rows: bool) -> Record:
        """Return what the model file holds. The class method `restored` is its inverse."""


class Predictor(Model):
    """A model that can be exported."""

    def export(
        self,
        path: FilePath,
        *,
        level: float = 0.95,
        table: str = "data",
        outside: bool = True,
        dialect: str | None = None,
    ) -> None:
        """Write the model in a form that predicts without unbend.

        Args:
            path: An .xlsx file for a workbook, .sql for one SELECT, or .py for `predict(row)`.
            level: The probability that its intervals hold.
            table: The name of the table from which the SQL selects.
            outside: Mark the rows beyond the training data. A workbook always does.
            dialect: "postgres" gives SQL that only PostgreSQL runs, and that reads a timestamp
                under any DateStyle. "duckdb" and "sqlite" give the usual SQL, which all three run.

        Example:
            >>> import runpy, tempfile, unbend
            >>> data = {"x": [1, 2, 3, 4, 5, 6, 7], "y": [2.1, 3.9, 6.0, 8.1, 9.9, 12.0, 14.1]}
            >>> with tempfile.TemporaryDirectory() as folder:
            ...     unbend.fit(data, "y").export(f"{folder}/model.py")
            ...     predict = runpy.run_path(f"{folder}/model.py")["predict"]
            >>> round(predict({"x": 2.5})["median"], 1)
            5.0
        """
        files.write(path, partial(self.programs, level), table, outside, dialect)

    @abstractmethod
    def programs(self, level: float, outside: bool) -> dict[str, Program]:
        """Return the calculations to export, each by the name of its sheet in a workbook."""


def jsonable(value: Any) -> Any:
    match value:
        case Mapping():
            return {str(key): jsonable(item) for key, item in value.items()}
        case np.ndarray() | np.generic():
            return jsonable(value.tolist())
        case list() | tuple():
            return [jsonable(item) for item in value]
        case float() if not np.isfinite(value):
            return None
        case dt.date():
            return value.isoformat()
    return value
