"""What `fit` returns."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from unbend.arguments import tails
from unbend.arrays import Bools, Floats
from unbend.bases.response import Response
from unbend.display.page import Page
from unbend.errors import warn
from unbend.models.additive.checks import Checks
from unbend.models.additive.predictor import Predictor
from unbend.models.additive.regression import Regression
from unbend.models.result import Model
from unbend.models.shapes import words
from unbend.models.shapes.pictures import Glimpse
from unbend.models.shapes.rows import Encoder
from unbend.models.shapes.term import Terms
from unbend.passes.threads import merged, serial_blas
from unbend.predictive.scores import Scores
from unbend.predictive.student import Predictive
from unbend.tables.applying import Encoded, by_chunk, on_rows, watched
from unbend.tables.schema import Schema
from unbend.tables.table import Chunk


@dataclass(repr=False, eq=False)
class AdditiveModel(Model):
    """θ(y) = intercept + Σ terms + noise, where θ is `response`.

    New data is matched by column name, and extra columns are ignored.
    """

    n_rows: int
    n_dropped: int
    warnings: list[str]
    _schema: Schema
    _regression: Regression
    _predictor: Predictor
    _checks: Checks
    _marks: dict[str, Floats]
    _glimpse: Glimpse

    @property
    def target(self) -> str:
        """The name of the column that is predicted."""
        return self._schema.target.name

    @property
    def remarks(self) -> list[str]:
        return self._schema.reading.remarks

    @property
    def response(self) -> Response:
        """θ: `response(y)`, `response.inverse(z)` and `response.closest`."""
        return self._predictor.response

    @property
    def intercept(self) -> float:
        """The mean level, on the scale of `response`."""
        return self._predictor.origin + self._regression.surface.intercept

    @property
    def terms(self) -> Terms:
        """Each term, by name. Their values are on the scale of `response`."""
        return Terms.of([self._regression.surface], self._schema.variables, self._marks)

    @property
    def interactions(self) -> list[tuple[str, ...]]:
        """The pairs of columns that have a term together. That of (a, b) is `terms["a:b"]`."""
        return [term.columns for term in self.terms.values() if len(term.columns) == 2]

    @property
    def spread(self) -> Terms:
        """The terms of log σ, where σ is the noise's sd on the scale of `response`.

        It is empty where σ is constant. One term may be of the model's own median, named
        "predicted" and then the target's name.
        """
        if (found := self._predictor.spread) is None:
            return Terms()
        marks = self._marks | {found.median.name: found.marks}
        return Terms.of([found.surface], (*self._schema.variables, found.median), marks)

    @property
    def tail_dof(self) -> float:
        """The degrees of freedom of the noise's t distribution; infinite if it is normal."""
        return self._predictor.dof

    @property
    def diagnostics(self) -> dict[str, Any]:
        """How the model did on held-out rows, before any `update`.

        The keys are those of `evaluate` at "level"; "calibration", the coverage at other levels;
        "worst_rows"; "groups", the column by which rows were held out; and "n_rows" checked.
        """
        return self._checks.facts()

    def outside(self, data: Any) -> Bools:
        """For each row, whether a column lies outside its training range or has a new level."""
        return self._schema.outside(data)

    def transform(self, data: Any) -> Floats:
        """Rows by terms. `response.inverse(intercept + row sum)` is the median."""
        return on_rows(self._schema, data, self._regression.surface.terms, len(self.terms)).T

    def predict(self, data: Any) -> Floats:
        """The predictive mean of each row."""
        return self.predict_dist(data).mean()

    def predict_quantiles(self, data: Any, quantiles: Any) -> Floats:
        """Rows by quantiles, for probabilities such as [0.1, 0.5, 0.9]."""
        return self.predict_dist(data).quantiles(quantiles)

    def predict_dist(self, data: Any) -> Predictive:
        """The predictive distribution of each row, used like a frozen SciPy distribution.

        Example:
            >>> import unbend
            >>> data = {"x": [1, 2, 3, 4, 5, 6, 7], "y": [2.1, 3.9, 6.0, 8.1, 9.9, 12.0, 14.1]}
            >>> model = unbend.fit(data, "y", response="identity")
            >>> predicted = model.predict_dist({"x": [2.5, 5.5]})
            >>> predicted.median().round(1), predicted.sf(8).round(2)
            (array([ 5., 11.]), array([0., 1.]))
        """
        return self._distribution(on_rows(self._schema, data, self._locate, 2))

    def evaluate(
        self, data: Any, y: Any = None, *, level: float = 0.95, weights: Any = None
    ) -> dict[str, float]:
        """Score the model on rows with a known target.

        Args:
            data, y, weights: The rows, as for `update`.
            level: That of the intervals whose coverage is counted.

        Returns:
            "rmse" and "r2" of the mean; "nll", the mean negative log density; and "coverage",
            the share of rows inside their interval.

        Example:
            >>> import unbend
            >>> data = {"x": [1, 2, 3, 4, 5, 6, 7], "y": [2.1, 3.9, 6.0, 8.1, 9.9, 12.0, 14.1]}
            >>> model = unbend.fit(data, "y", response="identity")
            >>> model.evaluate({"x": [2.5, 5.5], "y": [5, 20]})["coverage"]
            0.5
        """
        tails(level)
        source, roles = self._schema.labelled(data, y, weights)
        score = partial(self._score, Encoder.of(self._schema, roles), level)
        scores = merged(watched(source, self._schema.variables, self._schema.encode, score))
        warn(scores.warnings(self.target))
        return dict(scores.value())

    def update(self, data: Any, y: Any = None, *, weights: Any = None) -> None:
        """Learn from more rows, in place. Knots, θ, smoothness, pairs and spread stay as they are.

        Args:
            data: The new rows, with the target among their columns unless `y` is given.
            y: The target's values, or the name of their column.
            weights: As in `fit`. By default, the column that `fit` used, if it is there.

        Example:
            >>> import unbend
            >>> data = {"x": [1, 2, 3, 4, 5, 6, 7], "y": [2.1, 3.9, 6.0, 8.1, 9.9, 12.0, 14.1]}
            >>> model = unbend.fit(data, "y", response="identity")
            >>> model.update({"x": [2.5, 5.5], "y": [5.0, 11.1]})
            >>> model.n_rows
            9
        """
        from unbend.models.additive.updating import updated

        with serial_blas():
            model = updated(self, *self._schema.labelled(data, y, weights))
        warn(model.warnings[len(self.warnings) :])  # first, since warnings may be set to raise
        model.warnings = list(dict.fromkeys(model.warnings))
        vars(self).update(vars(model))

    def forecasts(self, data: Any) -> Iterator[Predictive]:
        return map(self._distribution, by_chunk(self._schema, data, self._locate))

    def _locate(self, x: dict[str, Floats]) -> Floats:
        return self._predictor.locate(self._regression.surface, self._schema.variables, x)

    def _distribution(self, located: Floats) -> Predictive:
        return self._predictor.distribution(self._regression.surface, located)

    def _score(self, encode: Encoder, level: float, x: Encoded, chunk: Chunk) -> Scores:
        rows = encode(chunk)
        return Scores.of(self._distribution(self._locate(x)), rows.y, rows.repeats, level)

    def _facts(self) -> dict[str, Any]:
        return {
            "target": self.target,
            "response": {"closest": self.response.closest},
            "intercept": self.intercept,
            "terms": words.term_facts(self.terms),
            "interactions": self.interactions,
            "spread": words.term_facts(self.spread),
            "tail_dof": self.tail_dof,
            "diagnostics": self.diagnostics,
        }

    def page(self) -> Page:
        from unbend.models.additive.page import page

        return page(self)
