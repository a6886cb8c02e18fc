"""Curves that keep their rows: laws, and those with a spread. No sums can stand for them."""

from dataclasses import replace

import numpy as np

from unbend.arrays import Floats
from unbend.curves.fit import Fit, solve
from unbend.curves.law import LawFit
from unbend.curves.ranking import ranked, scored
from unbend.curves.regression import Kept, Regression
from unbend.curves.spread import Spread
from unbend.curves.statistics import Batch, Statistics
from unbend.errors import InputError, counted
from unbend.laws.law import Law
from unbend.passes.threads import serial_blas

_TURNS = 8  # between the curve and its spread: a backstop
# The spread is itself in doubt, and at either end of the curve rests on about half of the rows.
_DOF_KEPT = 0.5


def refitted(regression: Regression, kept: Kept) -> Regression:
    """The whole fit, from the kept rows."""
    rows, basis, spread = kept.rows, regression.statistics.basis, None
    scaled, earlier = rows, dict[str, Floats]()
    with serial_blas():
        for turn in range(_TURNS if kept.has_spread else 1):
            regression = replace(regression, statistics=Statistics.of(basis, 1.0, scaled))
            # The first weights may change which valley is deepest, and later ones will not.
            fit, chances, earlier = _fitted(regression, kept, scaled, earlier if turn > 1 else {})
            if not kept.has_spread or np.isnan(fit.variance) or turn == _TURNS - 1:
                break
            mean, variance = fit.alone(rows.x)
            spare = (1 - variance / fit.variance / np.square(scaled.sigma)).clip(0.01, 1)
            new = Spread.fitted(mean, rows.y - mean, spare, rows.repeats)[0]
            if spread and np.abs(np.log(new(mean) / scaled.sigma)).max() < 0.02:
                break
            spread, scaled = new, replace(rows, sigma=new(mean))
        fit = replace(fit, dof=fit.dof * _DOF_KEPT) if spread else fit
        fit = fit.profiled(scaled) if isinstance(fit, LawFit) else fit
    kept = replace(kept, spread=spread, sigma=scaled.sigma, probabilities=chances)
    return replace(regression, kept=kept).with_fit(fit)


def _fitted(
    regression: Regression, kept: Kept, rows: Batch, earlier: dict[str, Floats]
) -> tuple[Fit, dict[str, float] | None, dict[str, Floats]]:
    statistics, settings = regression.statistics, regression.settings
    if kept.law is None:
        return solve(statistics, settings, regression.coef_names), None, {}
    if not isinstance(law := kept.law, Law):
        return ranked(rows, statistics, settings, earlier)
    if (size := int(law.free.sum())) > statistics.factor.count:
        raise InputError(
            f"Too few rows: the law has {counted(size, 'coefficient')}, and there are only "
            f"{counted(statistics.factor.count, 'row')}. Give more, or fix some with `bounds`."
        )
    if (fit := LawFit.of(law, rows, settings, earlier.get(law.name))) is None:
        raise InputError(
            f"No coefficients were found that make {law.text!r} finite for every "
            f"{regression.design.names[0]!r} from {statistics.low[0]:g} to {statistics.high[0]:g}. "
            "Look for a log or a power of a negative number, or a division by 0. Leave such rows "
            "out, or give `start`."
        )
    evidence = float(scored([fit], statistics, settings)[0])
    return replace(fit, log_evidence=evidence), None, {law.name: fit.coef}
