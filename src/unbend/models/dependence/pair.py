"""What `maximal_correlation` returns."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from unbend.arguments import shaped_like, tails, whole
from unbend.arrays import Floats, Record
from unbend.dependence.correlation import Correlation
from unbend.dependence.crosstab import Axis
from unbend.display.page import Page
from unbend.errors import InputError, warn
from unbend.frames.blends import MERGED
from unbend.models.result import Model
from unbend.storage.dependence import correlation_record, restored_correlation
from unbend.summaries.correlation import page
from unbend.tables.novelty import Novelty

_NO_COUNTS = "Probabilities have no sample size, so no p-value or interval. Give counts."


class MaximalCorrelation(Correlation, Model):
    """The functions f and g that correlate most, and how sure that correlation is.

    For numbers, the levels are bins of equal count, and each is shown by its middle value.
    A table of probabilities has `n_rows` 0.

    Attributes:
        spectrum: Each mode's correlation, falling.
        method: "svd", "power" or "ace".
        converged: False if an iteration stopped short.
        history: Each step's rho, and on small tables `history.f` and `history.g`.
    """

    @property
    def pvalue(self) -> float:
        """The chance of so much dependence between independent columns."""
        if self.independence is None:
            raise InputError(_NO_COUNTS)
        return self.independence

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """The lower and upper ends of an interval for the true maximal correlation.

        Args:
            level: The probability that it holds.

        Example:
            >>> import unbend
            >>> pair = unbend.maximal_correlation(counts=[[400, 100], [100, 400]])
            >>> lower, upper = pair.interval(0.95)
            >>> 0.5 < lower < 0.6 < upper < 0.7
            True
        """
        if self.independence is None:
            raise InputError(_NO_COUNTS)
        upper_tail = float(tails(level)[1])
        return self.strength.interval(upper_tail) if self.strength else (0.0, 1.0)

    def f(self, x: Any, mode: int = 0) -> Floats:
        """f(x): NaN where x is missing, and 0 for an unseen level. `mode` counts from 0."""
        return self._score(self.table.x, self.scores[0], x, mode)

    def g(self, y: Any, mode: int = 0) -> Floats:
        """g(y), as `f`."""
        return self._score(self.table.y, self.scores[1], y, mode)

    @property
    def x_levels(self) -> Any:
        """x's levels, or the middles of its bins."""
        return _levels(self.table.x)

    @property
    def y_levels(self) -> Any:
        """As `x_levels`."""
        return _levels(self.table.y)

    @property
    def px(self) -> Floats:
        """The probability of each of `x_levels`."""
        return np.asarray(self.table.totals[0] / self.table.totals[0].sum())

    @property
    def py(self) -> Floats:
        """The probability of each of `y_levels`."""
        return np.asarray(self.table.totals[1] / self.table.totals[1].sum())

    @property
    def x_vectors(self) -> Floats:
        """Levels by modes: B's singular vectors √px · f, without the trivial one."""
        return np.sqrt(self.px)[:, None] * self.scores[0]

    @property
    def y_vectors(self) -> Floats:
        """As `x_vectors`: √py · g."""
        return np.sqrt(self.py)[:, None] * self.scores[1]

    @property
    def b_matrix(self) -> Any:
        """B = P(x, y) / √(P(x) P(y)), with x down the rows. A large one may be sparse."""
        counts = self.table.counts
        b = counts * (self.px[:, None] ** -0.5 / counts.sum()) * self.py**-0.5
        return b if isinstance(b, np.ndarray) else b.tocsr()

    def _score(self, axis: Axis, scores: Floats, given: Any, mode: int) -> Floats:
        variable, scores = axis.variable, scores[:, whole("mode", mode, 0, scores.shape[1] - 1)]
        x, missing = variable.read(given), variable.is_missing(given)
        warn(Novelty.of_values(variable, given, skip_missing=True).warnings())
        return shaped_like(np.where(missing, np.nan, axis.evaluate(scores, x)), [given])

    def _facts(self) -> dict[str, Any]:
        names = "rho", "rho_adjusted", "spectrum", "method", "converged", "x_levels", "y_levels"
        return {
            "x": self.table.x.name,
            "y": self.table.y.name,
            **{name: getattr(self, name) for name in (*names, "px", "py")},
            "pvalue": self.independence,
            "interval": None if self.independence is None else self.interval(),
            "f": self.scores[0].T,
            "g": self.scores[1].T,
            "history": self.history.rho,
        }

    def page(self) -> Page:
        return page(self)

    def record(self, rows: bool) -> Record:
        if rows or self.plotted is None:
            return correlation_record(self)
        return correlation_record(replace(self, table=self.table.blurred(MERGED), plotted=None))

    @classmethod
    def restored(cls, record: Record) -> Self:
        return cls(**vars(restored_correlation(record)))


def _levels(axis: Axis) -> Any:
    levels = axis.variable.decode(axis.points)
    alike = levels.dtype == object and len({*map(type, levels)}) == 1
    return np.array(levels.tolist()) if alike and not isinstance(levels[0], str) else levels
