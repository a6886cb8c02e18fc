"""What `ace` returns."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from unbend.arguments import shaped_like, whole
from unbend.arrays import Floats
from unbend.bases.simple import Levels
from unbend.bases.spline import Spline
from unbend.display.page import Estimates, Layer, Line, Page, Panel, Points, Section
from unbend.errors import counted, warn
from unbend.models.result import Model
from unbend.models.shapes import pictures, words
from unbend.models.shapes.pictures import Glimpse
from unbend.models.shapes.surface import Surface
from unbend.models.shapes.term import Terms
from unbend.moments import strips
from unbend.tables.applying import on_rows
from unbend.tables.novelty import Novelty
from unbend.tables.schema import Schema
from unbend.tables.source import Source
from unbend.tables.table import Table
from unbend.tables.variable import Variable


@dataclass(frozen=True, repr=False)
class Scoring:
    """ACE's θ: a function of the target, with mean 0 and variance 1 over the training rows.

    Attributes:
        closest: "identity", "log", "sqrt", "square", "reciprocal" or None.
    """

    _target: Variable
    _basis: Spline | Levels
    _coefficients: Floats  # modes by slots
    closest: str | None = None

    def __call__(self, y: Any, mode: int = 0) -> Floats:
        """θ(y), or NaN for a missing y. Unless it is linear, it holds still beyond the data."""
        codes, missing = self._target.read(y), self._target.is_missing(y)
        if self._target.kind == "level":
            warn(Novelty.of_values(self._target, y, skip_missing=True).warnings())
        scores = self._at(codes, whole("mode", mode, 0, len(self._coefficients) - 1))
        scores[missing] = np.nan
        return shaped_like(scores, [y])

    def table(self, points: int = 50, *, mode: int = 0) -> dict[str, Any]:
        """A look-up: the target's levels or `points` of its values, then θ as "score"."""
        y, name = self._grid(whole("points", points, 2)), self._target.name
        scores = self._at(y, whole("mode", mode, 0, len(self._coefficients) - 1))
        return {name: self._target.decode(y), "score" + "_" * (name == "score"): scores}

    def _at(self, y: Floats, mode: int = 0) -> Floats:
        return strips.linear_form([(self._basis, y)], self._coefficients[mode])

    def _grid(self, points: int) -> Floats:
        if isinstance(self._basis, Levels):
            return np.arange(float(self._basis.size))
        knots = self._basis.knots
        return np.interp(np.linspace(0, len(knots) - 1, points), np.arange(len(knots)), knots)


@dataclass(repr=False, eq=False)
class AceResult(Model):
    """The transformations θ and fⱼ for which θ(y) ≈ Σ fⱼ(xⱼ).

    Attributes:
        r2_modes: `r2` for each mode.
        r2_cv: `r2` on rows held out of the fit. Trust this one.
        response: θ, as a function: `response(y, mode=0)`.
    """

    r2_modes: Floats
    r2_cv: float
    response: Scoring
    n_rows: int
    n_dropped: int
    warnings: list[str]
    _schema: Schema
    _surfaces: tuple[Surface, ...]
    _marks: dict[str, Floats]
    _glimpse: Glimpse

    @property
    def target(self) -> str:
        """The name of the column that θ transforms."""
        return self._schema.target.name

    @property
    def remarks(self) -> list[str]:
        return self._schema.reading.remarks

    @property
    def r2(self) -> float:
        """The squared correlation of θ(y) with Σ fⱼ on the training rows."""
        return float(self.r2_modes[0])

    @cached_property
    def terms(self) -> Terms:
        """Each fⱼ, by its column's name."""
        return Terms.of(self._surfaces, self._schema.variables, self._marks)

    def transform(self, data: Any, mode: int = 0) -> Floats:
        """Rows by terms: fⱼ(xⱼ), in the order of `terms`. `mode` counts from 0."""
        surface = self._surfaces[whole("mode", mode, 0, len(self._surfaces) - 1)]
        return on_rows(self._schema, data, surface.terms, len(surface.design.components)).T

    def _columns(self, table: Table) -> Iterator[dict[str, Floats]]:
        """What `unbend ace --out` adds: each column transformed, a chunk at a time."""
        target, table = self._schema.target, self._schema.table(table)
        for chunk in Source(table, self._schema.kinds(table) | {target.name: target.kind}).map(
            lambda chunk: chunk
        ):
            x, y = self._schema.encode(chunk), chunk[target.name]
            columns: dict[str, Floats] = {}
            for mode, surface in enumerate(self._surfaces):
                scores = np.where(
                    np.isnan(y.values), np.nan, self.response._at(target.encode(y), mode)
                )
                found = zip([*self.terms, target.name], [*surface.terms(x), scores], strict=True)
                columns |= {
                    f"{name}_ace{mode + 1 if mode else ''}": values for name, values in found
                }
            yield columns

    def _facts(self) -> dict[str, Any]:
        return {
            "target": self.target,
            "r2": self.r2,
            "r2_cv": self.r2_cv,
            "r2_modes": self.r2_modes,
            "response": {"closest": self.response.closest, "table": self.response.table()},
            "terms": words.term_facts(self.terms),
        }

    def page(self) -> Page:
        name, shown = self.target, self._glimpse
        findings = [
            f"Transformed, the columns explain {self.r2:.1%} of the variance of the transformed "
            f"{name} (r2 = {self.r2:.3f}), and {self.r2_cv:.1%} on held-out rows "
            f"(r2_cv = {self.r2_cv:.3f})."
        ]
        if self.r2 - self.r2_cv > 0.1:
            findings.append("The gap between the two is chance that was fitted: trust r2_cv.")
        if self.r2_cv < min(0.01, self.r2 / 2):
            findings.append("Next to nothing holds on held-out rows, so the shapes may be chance.")
        else:
            if self._schema.target.kind != "level":
                findings.append(words.response_sentence(name, self.response.closest))
            findings += words.leading_terms(self.terms)
        if len(self.r2_modes) > 1:
            further = ", ".join(f"{r2:.3f}" for r2 in self.r2_modes[1:])
            findings.append(f"Further modes have r2 = {further}.")

        def shapes() -> list[Panel]:
            left = self.response._at(shown.y) - self._surfaces[0].value(shown.x)
            return [
                self._response_panel(),
                *pictures.term_panels(self.terms, shown, left, "effect"),
            ]

        def straightness() -> list[Panel]:
            total = self._surfaces[0].value(shown.x)
            ends = np.array([total.min(), total.max()])
            layers: list[Layer] = [Points(total, self.response._at(shown.y)), Line(ends, ends)]
            return [
                Panel("After transforming", "sum of the effects", f"transformed {name}", layers)
            ]

        return Page(
            f"The shapes behind {name}",
            f"ACE on {counted(self.n_rows, 'row')} and {counted(len(self.terms), 'column')}",
            findings,
            self.warnings,
            [
                Section("Shapes", [words.SHAPES], [words.term_table(self.terms)], shapes),
                Section("Checks", [words.STRAIGHTNESS], [], straightness),
            ],
            words.handling(self._schema, self.n_rows, self.n_dropped),
        )

    def _response_panel(self) -> Panel:
        target, y = self._schema.target, self.response._grid(200)
        scores, title = self.response._at(y), f"{self.target}, transformed"
        if target.kind == "level":
            return Panel(title, "score", "", [Estimates([target.show(k) for k in y], scores)])
        line = Line(target.decode(y), scores)
        return Panel(title, self.target, "score", [line], log_x=target.wants_log(y))
