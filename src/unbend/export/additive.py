"""A model from `fit` as a program."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from unbend.answers.question import Question
from unbend.arguments import tails
from unbend.arrays import Floats
from unbend.bases.building import below, labelled, total
from unbend.bases.expression import Node, node
from unbend.driver.penalised.posterior import LinearPredictor
from unbend.errors import InputError, warn
from unbend.export import likelihoods
from unbend.export.likelihoods import Export, Written
from unbend.export.program import Program
from unbend.export.variance import Reduced, Variance
from unbend.fitting.additive.model import AdditiveFit
from unbend.tables.symbols import Symbols
from unbend.terms.group import GroupEffect
from unbend.terms.group_levels import GroupLevels
from unbend.terms.term import Effect

_SIZES = 0, 4, 8, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384  # of atoms, in all the parts together
# As shares of a row's sd. A discrete target's quantiles jump, so it needs to be closer.
_CLOSE, _CLOSE_IF_DISCRETE, _TOO_FAR = 0.02, 0.002, 0.1


def program(model: AdditiveFit, level: float, outside: bool) -> Program:
    schema, x = model.schema, Symbols.of(model.schema)
    tails(level)
    if model.remainder:
        raise InputError(
            "The remainder cannot be exported, since it is a search among the training rows. "
            "Fit without `remainder` to export the sum of curves."
        )
    for term in (term for eta in model.eta.values() for term in eta.design.terms):
        _ = term.factors  # or it refuses to be exported
    forecast = partial(_forecast, model, _variances(model))
    trees = likelihoods.columns(model.family, Export(model, x, forecast, level))
    faults = total(x[key].missing + below(x[key].value, 0) for key in schema.observation.sizes)
    if not model.classes:
        faults = faults + likelihoods.too_far(trees, schema.target.low, schema.target.high)
    if outside:
        trees["outside"] = x.outside([v.name for v in schema.variables])
    named = {v.name for v in schema.variables} | {*schema.observation.sizes.values()}
    notes = [
        f"A model of {model.n_rows:,} rows, from unbend. Its intervals hold {level:.4g} of the "
        "probability.",
        "The error in the model's own coefficients is approximated, so means and limits may differ "
        "from unbend's by a percent or so of the interval's width, and by more far from the data.",
    ]
    return Program.reading(schema.target.name, x, schema.learned, named, notes).computing(
        trees, faults
    )


def _forecast(
    model: AdditiveFit, variances: Mapping[str, Reduced], part: str, x: Symbols
) -> Written:
    eta, about = model.eta[part], f" on the {part}"
    if part in variances:
        about = f" for {model.title(part)}" if model.family.parts[1:] else ""
    terms = [labelled(_effect(e, x, about), f"{e.term.name}{about}") for e in eta.fixed_effects]
    z, of_group, between = _groups(eta, x, about)
    mean = labelled(total([eta.intercept, *terms, of_group]), f"sum{about}")
    if part not in variances:
        return Written(mean, node(0), between)
    unseen = []
    for effect, term in zip(eta.fixed_effects, eta.design.fixed, strict=True):
        is_new = below(0, total(x[name].unknown for name in term.columns))
        added = term.new_value_variance(effect.variance) * is_new
        if isinstance(term, GroupLevels):
            between = between + added * term.written_within(x) * term.written_within(x)
        else:
            unseen.append(added)
    variance = total([variances[part].expressed(x, z, f"error{about}"), *unseen])
    return Written(mean, labelled(variance, f"variance{about}"), between)


def _effect(effect: Effect, x: Symbols, about: str) -> Node:
    """Express an effect. The SVD turns a pair into a few products of one-column functions."""
    (first, *others), slots = effect.term.factors, effect.to_slots(effect.coefficients)
    if not others:
        return first.expressed(x, f"effect{about}", slots)
    (second,), name = others, effect.term.name + about
    left, sizes, right = np.linalg.svd(slots.reshape(len(first.unit), -1), full_matrices=False)
    return total(
        first.expressed(x, f"{name} {k + 1}", sizes[k] * left[:, k])
        * second.expressed(x, f"{name} {k + 1}", right[k])
        for k in np.flatnonzero(sizes > 1e-9 * sizes[0])
    )


def _groups(eta: LinearPredictor, x: Symbols, about: str) -> tuple[list[Node], Node, Node]:
    """Return Z, the group's effect, and the variance that a new one adds."""
    if not isinstance(groups := eta.effects[-1] if eta.effects else None, GroupEffect):
        return [node(1)], node(0), node(0)
    term, by_level = groups.term, x[groups.term.name].by_level
    z, names = [node(1)], ["effect", *(f"slope in {name}" for name in term.slopes)]
    for name, (mean, sd) in zip(term.slopes, term.scaling, strict=True):
        z.append(below(0, x[name].missing, 0, (x[name].value - mean) / sd))
    columns = zip(z, names, groups.coefficients.T * groups.has_rows, strict=True)
    effect = total(factor * by_level(name + about, values) for factor, name, values in columns)
    new = total(z[j] * z[k] * value for (j, k), value in np.ndenumerate(groups.new_covariance))
    return z, effect, below(0, by_level("was met", groups.has_rows.astype(float)), 0, new)


def _variances(model: AdditiveFit) -> dict[str, Reduced]:
    """Keep the fewest atoms whose predictions are near the exact ones in over nine rows in ten.

    The rows are the training ones and, since new rows fall between those, blends of them.
    """
    question, parts, rng = Question(model), model.family.parts, np.random.default_rng(0)
    rows = model.rows.take(np.arange(max(len(model.rows), 600)) % len(model.rows))
    x, others = dict(rows.x), rng.permutation(len(rows))
    for v in model.schema.variables:
        if not v.labels:
            toward = np.nan_to_num(x[v.name][others] - x[v.name])
            x[v.name] = x[v.name] + toward * rng.uniform(0, 0.15, len(rows))
    forecasts, variances = question.forecasts(x), {k: Variance(model.eta[k], x) for k in parts}
    exact = _measures(question.distribution(x, forecasts))
    for size in _SIZES:
        reduced = {part: variances[part].reduced(size // len(parts)) for part in parts}
        near = {part: forecasts[part]._replace(variance=reduced[part].values) for part in parts}
        errors = np.abs(_measures(question.distribution(x, forecasts | near)) - exact).max(axis=0)
        errors /= np.maximum(exact[0], 0.3 if model.classes else 1e-300)
        close = _CLOSE_IF_DISCRETE if model.family.discrete else _CLOSE
        if np.quantile(errors, 0.93) < close * min(0.1 + size / 200, 1):  # a few atoms cost little
            return reduced
    if (error := np.quantile(errors, 0.9)) > _TOO_FAR:
        message = (
            "The model has too many coefficients for the export to hold their errors, so its "
            f"intervals' widths are off by {error:.0%} or more in one row in ten. Fit fewer "
            "columns or pairs, or use `predict` where the intervals matter."
        )
        warn([message])
    return reduced


def _measures(predicted: Any) -> Floats:
    """Return each row's sd, and then its probabilities or its mean."""
    chances = predicted.probabilities.T
    return np.vstack([predicted.std(), chances if len(chances) else predicted.mean()])
