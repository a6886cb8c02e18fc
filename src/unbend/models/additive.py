"""What `fit` returns."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, Generic, Self, TypeVar

import numpy as np

from unbend.answers import stand_ins
from unbend.arguments import flag, tails
from unbend.arrays import Bools, Floats, Record
from unbend.dependence.ace import Ace
from unbend.display.explorer import Explorer
from unbend.display.page import Page
from unbend.errors import InputError, warn
from unbend.export import additive
from unbend.export.program import Program
from unbend.fitting.additive.model import AdditiveFit
from unbend.fitting.additive.updating import updated
from unbend.fitting.evaluation import scored
from unbend.fitting.model import FittedModel
from unbend.models.answers import (
    Estimate,
    Explanation,
    estimate,
    explanations,
    simulation,
)
from unbend.models.decisions import Deciding
from unbend.models.part import Part
from unbend.models.result import Model, Predictor
from unbend.models.term import Terms
from unbend.passes.threads import serial_blas
from unbend.predictive.distribution import Distribution
from unbend.storage.additive import additive_record, restored_additive
from unbend.summaries.additive import page
from unbend.summaries.explorer import of_additive
from unbend.tables.applying import by_chunk, on_rows

State = TypeVar("State", AdditiveFit, Ace)
_FACTS = (
    *("target", "family", "classes", "intercept", "interactions", "tail_dof", "group_sd"),
    *("correlation_time", "diagnostics"),
)


@dataclass(repr=False, eq=False)
class SumOfTerms(Model, Generic[State]):
    """What the results of `fit` and `ace` share."""

    _state: State

    @property
    def target(self) -> str:
        """The name of the column that is explained."""
        return self._state.schema.target.name

    @property
    def n_rows(self) -> int:
        return self._state.n_rows

    @property
    def n_dropped(self) -> int:
        return self._state.n_dropped

    @property
    def warnings(self) -> list[str]:
        return self._state.warnings

    @property
    def remarks(self) -> list[str]:
        return self._state.schema.reading.remarks


class AdditiveModel(SumOfTerms[AdditiveFit], Deciding, Predictor):
    """`response`(y) = intercept + Σ terms + noise. For classes, the sum is a log odds.

    New data is matched by column name, and extra columns are ignored.
    """

    @property
    def family(self) -> str:
        """One of "continuous", "binary", "categorical", "ordinal", "count" and "hurdle"."""
        return self._state.family.name

    @property
    def classes(self) -> list[Any] | None:
        """The target's classes, sorted or in their own order; None for a target that has none."""
        return list(self._state.classes) or None

    @property
    def parts(self) -> dict[Any, Part]:
        """Each sum of terms: one for each class, a hurdle's "occurrence" and "size", or "mean".

        `terms`, `intercept`, `transform` and `group_sd` are those of the first.
        """
        return {self._state.title(k): Part(self._state, k) for k in self._state.family.parts}

    @property
    def response(self) -> Any:
        """θ, or the logit: `response(y)`, `response.inverse(z)` and `response.closest`."""
        return self._state.family.link

    @property
    def intercept(self) -> float:
        """The mean level, on the scale of `response`."""
        return self._first.intercept

    @property
    def terms(self) -> Terms:
        """Each term, by name. Their values are on the scale of `response`."""
        return self._first.terms

    @property
    def interactions(self) -> list[tuple[str, ...]]:
        """The pairs of columns that have a term together. That of (a, b) is `terms["a:b"]`."""
        return [*dict.fromkeys(pair for part in self.parts.values() for pair in part.interactions)]

    @property
    def spread(self) -> Terms:
        """The terms of log σ, where σ is the noise's sd on the scale of `response`.

        It is empty where σ is constant. One term may be of the model's own median, named
        "predicted" and then the target's name.
        """
        return Terms.of(self._state.eta["spread"]) if "spread" in self._state.eta else Terms()

    @property
    def tail_dof(self) -> float:
        """The degrees of freedom of the noise's t distribution; infinite if it is normal."""
        return self._state.family.tail_dof

    @property
    def group_sd(self) -> dict[str, float]:
        """How much the groups differ, on the scale of `response`; empty if they have no effect.

        "intercept" is the sd of their levels, at 0 in any column in which each has its own slope.
        Such a column's name gives the sd of those slopes. With several columns of groups, the keys
        are those columns, and "column:x" for a slope in x.

        Example:
            >>> import numpy as np, unbend
            >>> rng, well = np.random.default_rng(0), np.arange(2000) % 200
            >>> x = rng.normal(size=2000)
            >>> y = x + rng.normal(0, 3, 200)[well] + rng.normal(size=2000)
            >>> round(unbend.fit({"x": x}, y, groups=well).group_sd["intercept"])
            3
        """
        return self._first.group_sd

    @property
    def correlation_time(self) -> float | None:
        """The time in which the drifting noise's correlation falls to 1/e; None if it has no drift.

        It is in the units of `time`, and in days for dates.
        """
        drift = self._state.eta[self._state.family.parts[0]].design.drift
        return drift.correlation_time if drift else None

    @property
    def diagnostics(self) -> dict[str, Any]:
        """How the model did on held-out rows, those of any `update` included.

        The keys are those of `evaluate` at "level"; "calibration", the coverage at other levels;
        "worst_rows"; "groups", the column by which rows were held out; and "n_rows" checked.
        "question" is what they foretell: "new row", "new group" or "future". They rest on
        "n_trials" rows, groups or stretches of time, and "rmse_interval" says how sure that is.
        "rmse" and "r2" leave out any "wild_rows", and "rmse_of_all" does not.
        Classes add "log_loss", "brier", "auc", "share" and "reliability"; counts and hurdles,
        "total" and "zeros"; and a censored target, "concordance" and "survival".
        """
        return deepcopy(self._state.checks.diagnostics())

    def outside(self, data: Any, *, joint: bool = False) -> Bools:
        """For each row, whether a column lies outside its training range or has a new level.

        In time, an hour, a weekday or a month that was never seen is outside too.

        Args:
            data: The new rows.
            joint: Also mark usual values in a new combination, such as a heavy car with a small
                engine. That marks about 1 in 100 more of the ordinary rows.
        """
        model = self._state
        return model.schema.outside(data, model.familiar if flag("joint", joint) else None)

    def transform(self, data: Any) -> Floats:
        """Rows by terms. `response.inverse(intercept + row sum)` is the median, less any drift."""
        return self._first.transform(data)

    def predict(self, data: Any) -> Any:
        """Each row's mean. Of two classes, the later's probability; of more, the likeliest."""
        return self.predict_dist(data).prediction()

    def predict_proba(self, data: Any) -> Floats:
        """Rows by `classes`: the probability of each.

        Example:
            >>> import numpy as np, unbend
            >>> dose = np.repeat([1, 2, 3], 100)
            >>> alive = np.tile(np.arange(100), 3) < np.repeat([90, 50, 10], 100)
            >>> model = unbend.fit({"dose": dose, "alive": alive}, "alive")
            >>> model.classes, model.predict_proba({"dose": [1, 2]}).round(1).tolist()
            ([False, True], [[0.1, 0.9], [0.5, 0.5]])
        """
        if not self.classes:
            raise InputError(
                f"The model takes {self.target!r} for a {self.family} target, which has no "
                "classes. Use `predict_dist`, or fit with a `family` that has some."
            )
        return self.predict_dist(data).probabilities

    def predict_quantiles(self, data: Any, quantiles: Any) -> Floats:
        """Rows by quantiles, for probabilities such as [0.1, 0.5, 0.9]."""
        return self.predict_dist(data).quantiles(quantiles)

    def predict_dist(self, data: Any) -> Distribution:
        """The predictive distribution of each row, used like a frozen SciPy distribution.

        Example:
            >>> import unbend
            >>> data = {"x": [1, 2, 3, 4, 5, 6, 7], "y": [2.1, 3.9, 6.0, 8.1, 9.9, 12.0, 14.1]}
            >>> model = unbend.fit(data, "y", response="identity")
            >>> predicted = model.predict_dist({"x": [2.5, 5.5]})
            >>> predicted.median().round(1), predicted.sf(8).round(2)
            (array([ 5., 11.]), array([0., 1.]))
        """
        model = self._state
        rows = on_rows(model.schema, data, model.parameters, model.n_parameters, model.familiar)
        return model.distribution(rows)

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
        scores = scored(self._state, *self._state.schema.labelled(data, y, weights), level)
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
        with serial_blas():
            new = updated(self._state, *self._state.schema.labelled(data, y, weights))
        warn(new.warnings[len(self.warnings) :])  # first, since warnings may be set to raise
        self._state = replace(new, warnings=list(dict.fromkeys(new.warnings)))

    def estimate(
        self, data: Any, *, quantile: float | None = None, level: float = 0.95, of_class: Any = None
    ) -> Estimate:
        """E(y | x) or a quantile of y for each row, with an interval for its true value.

        The interval has the error of the model, and not the noise of one reading. For a new group,
        or the future, it also has what the group or the drift may add.

        Args:
            data: The new rows.
            quantile: A share, such as 0.1 for the life that a tenth of parts fall short of.
            level: The probability that each interval holds.
            of_class: For classes the estimate is a probability, of this one as in `effect`.

        Example:
            >>> import numpy as np, unbend
            >>> rng = np.random.default_rng(0)
            >>> x = rng.uniform(0, 10, 2000)
            >>> model = unbend.fit({"x": x}, 2 * x + rng.normal(size=2000))
            >>> low = model.estimate({"x": [5]}, quantile=0.1)
            >>> bool(low.lower[0] < 10 - 1.28 < low.upper[0] < low.lower[0] + 0.4)
            True
        """
        return estimate(self._state, data, quantile, level, of_class)

    def simulate(self, data: Any, size: int = 1, rng: Any = None) -> Any:
        """Joint draws of the target in new rows, as an array of draws by rows.

        The rows of one draw share the error in the coefficients, the effects of their groups, and
        the drift. So a draw's total or peak varies as the real one will.

        Args:
            data: The new rows.
            size: How many draws.
            rng: A seed or a NumPy generator. Without one, the draws are fresh.

        Example:
            >>> import numpy as np, unbend
            >>> rng, lot = np.random.default_rng(0), np.arange(600) // 6
            >>> y = rng.normal(0, 3, 100)[lot] + rng.normal(size=600)
            >>> model = unbend.fit({"lot": lot, "y": y}, "y", groups="lot")
            >>> draws = model.simulate({"lot": [100, 100, 101]}, size=5000, rng=0)
            >>> np.corrcoef(draws.T)[0].round(1) + 0
            array([1. , 0.9, 0. ])
        """
        return simulation(self._state, data, size, rng)

    def explain(self, data: Any, *, of_class: Any = None) -> Explanation:
        """ŷ = baseline + Σ shares: why each row's prediction differs from the average row's.

        Args:
            data: The rows to explain.
            of_class: As for `effect`.

        Example:
            >>> import unbend
            >>> data = {"x": [1, 2, 3, 4, 5, 6, 7], "y": [2.1, 3.9, 6.0, 8.1, 9.9, 12.0, 14.1]}
            >>> why = unbend.fit(data, "y", response="identity").explain({"x": [2, 7]})
            >>> round(why.baseline), why.terms["x"].round()
            (8, array([-4.,  6.]))
        """
        chunks = [*explanations(self._state, data, of_class, quiet=False)]
        terms = {k: np.concatenate([why.terms[k] for why in chunks]) for k in chunks[0].terms}
        return Explanation(chunks[0].baseline, terms)

    def explanations(self, data: Any, of_class: Any) -> Iterator[Explanation]:
        """Yield `explain` for each chunk of rows, and give no warnings."""
        return explanations(self._state, data, of_class, quiet=True)

    def explorer(self) -> Explorer:
        return of_additive(self._state)

    def programs(self, level: float, outside: bool) -> dict[str, Program]:
        return {"Predict": additive.program(self._state, level, outside)}

    def forecasts(self, data: Any) -> Iterator[Distribution]:
        """The distribution for each chunk of rows."""
        model = self._state
        return map(
            model.distribution, by_chunk(model.schema, data, model.parameters, model.familiar)
        )

    def page(self) -> Page:
        return page(self._state)

    def record(self, rows: bool) -> Record:
        return additive_record(self._state if rows else stand_ins.additive(self._state))

    @classmethod
    def restored(cls, record: Record) -> Self:
        return cls(restored_additive(record))

    @property
    def _first(self) -> Part:
        return Part(self._state, self._state.family.parts[0])

    @property
    def _model(self) -> FittedModel:
        return self._state

    def _facts(self) -> dict[str, Any]:
        several = self.parts.items() if len(self.parts) > 1 else ()
        return {name: getattr(self, name) for name in _FACTS} | {
            "response": {"closest": self.response.closest},
            "terms": self.terms.facts(),
            "spread": self.spread.facts(),
            "parts": {name: part.facts() for name, part in several},
        }
