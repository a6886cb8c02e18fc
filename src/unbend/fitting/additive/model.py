"""A fitted model whose predictors are sums of terms."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from unbend.arrays import Encoded, Floats
from unbend.columns.labels import Label
from unbend.driver.penalised.mixed import MixedPredictor
from unbend.driver.penalised.posterior import LinearPredictor
from unbend.driver.penalised.regression import Learned
from unbend.fitting.additive.remainder import Remainder
from unbend.fitting.checks.checks import Checks
from unbend.fitting.model import FittedModel
from unbend.frames.rows import Rows
from unbend.likelihoods.categorical import Categorical
from unbend.predictive.distribution import Distribution
from unbend.tables.familiar import Familiar


@dataclass(frozen=True)
class AdditiveFit(FittedModel):
    eta: Mapping[str, LinearPredictor]
    learned: Mapping[str, Learned]  # for each of the family's parts
    checks: Checks
    n_dropped: int
    warnings: list[str]
    remainder: Remainder | None = None
    reason: str = ""  # why this family, or this time, if it was chosen for the user
    farthest: float = 0.0  # as in `Familiar`

    def uncorrected(self, x: Encoded) -> Floats:
        if self.remainder and self.remainder.process:
            return self.remainder.parameters(self.family, x, self.eta)
        return super().uncorrected(x)

    def of_uncorrected(self, parameters: Floats, classes: tuple[Label, ...]) -> Distribution:
        if self.remainder and self.remainder.process:
            return self.remainder.distribution(self.family, parameters, self.eta)
        return super().of_uncorrected(parameters, classes)

    def title(self, part: str) -> Label:
        """Return the part's key in a model's `parts`, which for a class is its label."""
        if isinstance(self.family, Categorical):
            return self.schema.target.labels[self.family.parts.index(part)]
        return part

    @cached_property
    def reported(self) -> Mapping[str, LinearPredictor]:
        """The linear predictors whose terms users see. They give the same predictions as `eta`."""
        if not isinstance(self.family, Categorical):
            return self.eta
        return {part: self._less_mean_class(part) for part in self.family.parts}

    @cached_property
    def familiar(self) -> Familiar:
        worth = Counter[str]()
        for effect in (effect for part in self.family.parts for effect in self.eta[part].effects):
            worth.update(dict.fromkeys(effect.term.columns, effect.importance))
        ranked = sorted(self.schema.variables, key=lambda v: -worth[v.name])
        return Familiar.of(ranked, self.rows.thinned(self.n_rows).x, self.farthest)

    def familiar_with(self, rows: Rows) -> "AdditiveFit":
        """Return the model such that prediction calls none of these training rows strange."""
        if len(self.rows) >= self.n_rows:
            return self
        farthest = self.familiar.strangeness(rows.x)[0].max(initial=self.farthest)
        return replace(self, farthest=float(farthest))

    def forgetting_the_past(self) -> "AdditiveFit":
        """Return the model with only the drift in its earlier states, and no row's predictors."""
        eta, learned = dict(self.eta), dict(self.learned)
        for part, (sums, precision) in self.learned.items():
            if isinstance(mixed := eta[part], MixedPredictor) and mixed.state:
                state = mixed.state_without_predictors()
                eta[part] = replace(mixed, state=state)
                gram = replace(sums.gram, state=state)
                learned[part] = Learned(replace(sums, gram=gram), precision)
        return replace(self, eta=eta, learned=learned)

    def _less_mean_class(self, part: str) -> LinearPredictor:
        """The data tell only how the classes differ, so each term is shown less their mean.

        Its p-value is for the column having no effect on any class, by Bonferroni's rule.
        """
        eta, sums, size = self.eta[part], self.learned[part].sums.features, len(self.eta)
        assert eta.tests is not None
        w, variances, tests = eta.coefficients.copy(), eta.variances.copy(), eta.tests.copy()
        shrinkage = None if eta.shrinkage is None else eta.shrinkage.copy()
        bands, effects = list(eta.bands), [e for k in self.eta for e in self.eta[k].fixed_effects]
        for j, (term, f) in enumerate(zip(eta.design.fixed, eta.design.features, strict=True)):
            alike = [effect for effect in effects if effect.term.name == term.name]
            if len(term.columns) == 1 and len(alike) == size:
                w[f] -= np.mean([effect.coefficients for effect in alike], axis=0)
                if shrinkage is not None:
                    shrinkage[f] -= (
                        sum(e.shrinkage for e in alike if e.shrinkage is not None) / size
                    )
                bands[j] = sum((size**-2 * e.covariance for e in alike), (1 - 2 / size) * bands[j])
                square = w[f] @ sums.squares[j] @ w[f] / sums.count
                variances[j] = np.maximum(square - (w[f] @ eta.centre[f]) ** 2, 0)
                tests[j, 0] = min(size * min(effect.pvalue for effect in alike), 1.0)
        return replace(
            eta,
            shrinkage=shrinkage,
            coefficients=w,
            bands=tuple(bands),
            variances=variances,
            tests=tests,
        )
