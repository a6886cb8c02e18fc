"""How much of the variation lies between the groups of each kind, and how much is noise."""

import numpy as np

from unbend.answers.question import Question
from unbend.fitting.additive.model import AdditiveFit
from unbend.terms.group_levels import GroupLevels

_ROWS = 200  # over which a size in the target's units is averaged


def group_sds(model: AdditiveFit, part: str) -> dict[str, dict[str, float]]:
    """Return the sds of each grouping's "intercept" and slopes, on the scale of η.

    The intercept is the level where the slopes' columns are 0.
    """
    eta, by_column = model.eta[part], dict[str, dict[str, float]]()
    for grouping in model.schema.index.groupings:
        if (groups := eta.design.groups) and grouping.role == "largest":
            by_column[grouping.column] = groups.standard_deviations(eta.unit)
        elif at_centre := _variance(model, part, grouping.variable.name, grouping.column):
            slopes = {
                term.slope: (effect.variance / term.scaling[1] ** 2, term.scaling[0])
                for effect in eta.fixed_effects
                if isinstance(term := effect.term, GroupLevels)
                and term.slope
                and term.columns[0] == grouping.variable.name
            }
            at_zero = at_centre + sum(variance * mean**2 for variance, mean in slopes.values())
            variances = {"intercept": at_zero} | {name: slopes[name][0] for name in slopes}
            by_column[grouping.column] = {name: float(v**0.5) for name, v in variances.items()}
    return by_column


def in_units(question: Question, part: str) -> dict[str, float]:
    """Return each grouping's sd in the answer: half its change from one sd below to one above."""
    model = question.model
    assert isinstance(model, AdditiveFit)
    rows, sizes = model.rows.thinned(_ROWS), {}
    now = (forecasts := question.forecasts(rows.x))[part]
    for grouping in model.schema.index.groupings:
        if sd := _variance(model, part, grouping.variable.name, grouping.column) ** 0.5:
            ends = (forecasts | {part: now._replace(mean=now.mean + move)} for move in (-sd, sd))
            low, high = (question.at(rows.x, moved) for moved in ends)
            sizes[grouping.column] = max(map(rows.mean, np.abs(high - low) / 2))
    return sizes


def noise_in_units(model: AdditiveFit) -> float:
    """Return the sd of a reading about its mean, in a typical row."""
    question, rows = Question(model, of_truth=True), model.rows.thinned(_ROWS)
    return rows.mean(question.distribution(rows.x, question.forecasts(rows.x)).std())


def _variance(model: AdditiveFit, part: str, name: str, column: str) -> float:
    """Return the variance between a grouping's groups, at the mean of any column with a slope."""
    eta = model.eta[part]
    if (groups := eta.design.groups) and groups.name == name:
        return float(eta.unit * groups.covariance[0, 0])
    by_name = {effect.term.name: effect for effect in eta.fixed_effects}
    if name in by_name:
        return float(by_name[name].variance)
    # Groups that are a predictor too have that term for their effect.
    if (effect := by_name.get(column)) and effect.term.variables[0].labels:
        return float(effect.term.new_value_variance(effect.variance))
    return 0.0
