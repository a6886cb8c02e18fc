"""What `ace` returns."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from unbend.answers import stand_ins
from unbend.arguments import shaped_like, whole
from unbend.arrays import Floats, Record
from unbend.columns.table import Table
from unbend.dependence.ace import Ace, score_grid, scores
from unbend.display.page import Page
from unbend.errors import warn
from unbend.models.additive import SumOfTerms
from unbend.models.term import Terms, of_mode
from unbend.storage.additive import ace_record, restored_ace
from unbend.summaries.ace import page
from unbend.tables.applying import on_rows
from unbend.tables.novelty import Novelty
from unbend.tables.source import Source
from unbend.terms.term import Term


@dataclass(frozen=True, repr=False)
class Scoring:
    """ACE's θ: a function of the target, with mean 0 and variance 1 over the training rows.

    Attributes:
        closest: "identity", "log", "sqrt", "square", "reciprocal" or None.
    """

    _theta: Term
    closest: str | None

    def __call__(self, y: Any, mode: int = 0) -> Floats:
        """θ(y), or NaN for a missing y. Unless it is linear, it holds still beyond the data."""
        target = self._theta.variables[0]
        if target.labels:
            warn(Novelty.of_values(target, y, skip_missing=True).warnings())
        theta = self._at(target.read(y), mode)
        theta[target.is_missing(y)] = np.nan
        return shaped_like(theta, [y])

    def table(self, points: int = 50, *, mode: int = 0) -> dict[str, Any]:
        """A look-up: the target's levels or `points` of its values, then θ as "score"."""
        target, y = self._theta.variables[0], score_grid(self._theta, whole("points", points, 2))
        key = "score_" if target.name == "score" else "score"
        return {target.name: target.decode(y), key: self._at(y, mode)}

    def _at(self, y: Floats, mode: int) -> Floats:
        return scores(self._theta, y, of_mode(range(self._theta.blocks[0]), mode))


class AceResult(SumOfTerms[Ace]):
    """The transformations θ and fⱼ for which θ(y) ≈ Σ fⱼ(xⱼ)."""

    @property
    def r2(self) -> float:
        """The squared correlation of θ(y) with Σ fⱼ on the training rows."""
        return float(self.r2_modes[0])

    @property
    def r2_modes(self) -> Floats:
        """`r2` for each mode."""
        return self._state.r2

    @property
    def r2_cv(self) -> float:
        """`r2` on rows held out of the fit. Trust this one."""
        return self._state.r2_cv

    @property
    def response(self) -> Scoring:
        """θ, as a function: `response(y, mode=0)`."""
        return Scoring(self._state.theta, self._state.closest)

    @property
    def terms(self) -> Terms:
        """Each fⱼ, by its column's name."""
        return Terms.of(*self._state.modes)

    def transform(self, data: Any, mode: int = 0) -> Floats:
        """Rows by terms: fⱼ(xⱼ), in the order of `terms`. `mode` counts from 0."""
        eta = of_mode(self._state.modes, mode)
        return on_rows(self._state.schema, data, eta.terms, len(eta.effects)).T

    def transformed_columns(self, table: Table) -> Iterator[dict[str, Floats]]:
        """Yield the transformed columns that `unbend ace --out` adds, a chunk at a time."""
        schema, target = self._state.schema, self._state.schema.target
        table = schema.table(table)
        for chunk in Source(table, schema.kinds(table) | {target.name: target.kind}).map(copy):
            x, y, columns = schema.encode(chunk), chunk[target.name], dict[str, Floats]()
            for mode, eta in enumerate(self._state.modes):
                theta = scores(self._state.theta, target.encode(y), mode) + 0 * y.values  # or NaN
                named = zip([*self.terms, target.name], [*eta.terms(x), theta], strict=True)
                columns |= {f"{name}_ace{mode + 1 if mode else ''}": f for name, f in named}
            yield columns

    def page(self) -> Page:
        return page(self._state)

    def record(self, rows: bool) -> Record:
        return ace_record(self._state if rows else stand_ins.ace(self._state))

    @classmethod
    def restored(cls, record: Record) -> Self:
        return cls(restored_ace(record))

    def _facts(self) -> dict[str, Any]:
        response = {"closest": self.response.closest, "table": self.response.table()}
        figures = {name: getattr(self, name) for name in ("target", "r2", "r2_cv", "r2_modes")}
        return figures | {"response": response, "terms": self.terms.facts()}
