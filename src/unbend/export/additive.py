"""A model from `fit` as a program."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from unbend.answers.question import Question
from unbend.arguments import tails
from unbend.arrays import Floats
from unbend.bases.building import below, labelled, total
from unbend.bases.expression import Node, node
from unbend.driver.penalised.mixed import MixedPredictor
from unbend.driver.penalised.posterior import LinearPredictor
from unbend.errors import InputError
from unbend.export import likelihoods
from unbend.export.drift import Ahead
from unbend.export.likelihoods import Export, Written
from unbend.export.program import Program
from unbend.export.variance import Reduced, Variance
from unbend.fitting.additive.model import AdditiveFit
from unbend.moments.strips import FEW_ROWS
from unbend.tables import calendar
from unbend.tables.index import NEVER
from unbend.tables.symbols import Symbols
from unbend.tables.variable import UNSEEN
from unbend.terms.group import GroupEffect
from unbend.terms.group_levels import GroupLevels
from unbend.terms.term import Effect

_SIZES = 0, 4, 8, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384  # of atoms, in all the parts together
# As shares of a row's sd. A discrete target's quantiles jump, so it needs to be closer.
_CLOSE, _CLOSE_IF_DISCRETE, _TOO_FAR = 0.02, 0.002, 0.1


def program(model: AdditiveFit, level: float, outside: bool) -> Program:
    if model.remainder:
        raise InputError(
            "The remainder cannot be exported, since it is a search among the training rows. "
            "Fit without `remainder` to export the sum of curves."
        )
    for term in (term for eta in model.eta.values() for term in eta.design.terms):
        _ = term.factors  # or it refuses to be exported
    return ahead(model, level, {}, outside)


def ahead(
    model: AdditiveFit, level: float, chances: Mapping[str, float], outside: bool = True
) -> Program:
    """With a drift, it holds only for times after the latest, and until the model is updated."""
    tails(level)
    schema, x, (variances, cautions) = model.schema, Symbols.of(model.schema), _variances(model)
    forecast = partial(_forecast, model, variances)
    trees = likelihoods.columns(model.family, Export(model, x, forecast, level, chances))
    faults = total(x[key].missing + below(x[key].value, 0) for key in schema.observation.sizes)
    if not model.classes:
        faults = faults + likelihoods.too_far(trees, schema.target.low, schema.target.high)
    if outside:
        trees["outside"] = x.outside([v.name for v in schema.variables], _never(x))
    named = {v.name for v in schema.variables} | {*schema.observation.sizes.values()}
    notes = [
        f"A model of {model.n_rows:,} rows, from unbend. Its intervals hold {level:.4g} of the "
        "probability.",
        "The error in the model's own coefficients is approximated, so means and limits may differ "
        "from unbend's by a percent or so of the interval's width, and by more far from the data.",
    ]
    reading = Program.reading(schema.target.name, x, schema.learned, named, notes)
    return replace(reading, cautions=cautions).computing(trees, faults)


def times_ahead(model: AdditiveFit) -> Floats | None:
    """Return the times worth forecasting: for a quarter as long as each series has gone on."""
    if (time := model.schema.index.time) is None:
        return None
    n_series = len(groups.labels) if (groups := model.schema.index.groups) else 1
    steps = max(model.n_rows / n_series - 1, 1)
    spacing = (time.high - time.low) / steps or 1.0
    return calendar.following(time, spacing, int(np.clip(steps / 4, 8, 120)))


def _never(x: Symbols) -> Node:
    return x[NEVER].value if NEVER in x else node(0)


def _forecast(
    model: AdditiveFit, variances: Mapping[str, Reduced], part: str, x: Symbols
) -> Written:
    eta, about = model.eta[part], f" on the {part}"
    if part in variances:
        about = f" for {model.title(part)}" if model.family.parts[1:] else ""
    terms = [labelled(_effect(e, x, about), f"{e.term.name}{about}") for e in eta.fixed_effects]
    z, of_group, between = _groups(eta, x, about)
    noise = node(1)
    if drift := Ahead.of(eta):
        kept = drift.kept(x)
        z = [*z, *kept] if eta.design.groups else kept
        terms.append(drift.level(x, kept))
        between, noise = drift.widened(x, kept, between)
    mean = labelled(total([eta.intercept, *terms, of_group]), f"sum{about}")
    if part not in variances:
        return Written(mean, node(0), between)
    unseen = [2**2 * eta.total_variance * _never(x)] if isinstance(eta, MixedPredictor) else []
    for effect, term in zip(eta.fixed_effects, eta.design.fixed, strict=True):
        is_new = below(0, total(x[name].unknown for name in term.columns))
        added = term.new_value_variance(effect.variance) * is_new
        if isinstance(term, GroupLevels):
            between = between + added * term.written_within(x) * term.written_within(x)
        else:
            unseen.append(added)
    variance = total([variances[part].expressed(x, z, f"error{about}"), *unseen])
    return Written(mean, labelled(variance, f"variance{about}"), between, noise=noise)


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


def _variances(model: AdditiveFit) -> tuple[dict[str, Reduced], list[str]]:
    """Keep the fewest atoms whose predictions are near the exact ones in over nine rows in ten.

    The rows are the training ones and, since new rows fall between those, blends of them. Some
    are of new groups. Also return a caution if no number of atoms is near enough.
    """
    question, parts, rng = Question(model), model.family.parts, np.random.default_rng(0)
    rows = model.rows.take(np.arange(max(len(model.rows), FEW_ROWS)) % len(model.rows))
    x, others = dict(rows.x), rng.permutation(len(rows))
    for v in model.schema.variables:
        if not v.labels:
            toward = np.nan_to_num(x[v.name][others] - x[v.name])
            x[v.name] = x[v.name] + toward * rng.uniform(0, 0.15, len(rows))
    for grouping in model.schema.index.groupings:
        is_new = rng.random(len(rows)) < 0.2
        x[grouping.variable.name] = np.where(is_new, UNSEEN, x[grouping.variable.name])
    if (time := model.schema.index.time) and (times := times_ahead(model)) is not None:
        x |= model.schema.index.implied({time.name: rng.choice(times, len(rows))})
    forecasts, variances = question.forecasts(x), dict[str, Variance]()
    for part in parts:
        drift = Ahead.of(model.eta[part])
        variances[part] = Variance(model.eta[part], x, drift.tied(x) if drift else None)
    exact = _measures(question.distribution(x, forecasts))
    for size in _SIZES:
        reduced = {part: variances[part].reduced(size // len(parts)) for part in parts}
        near = {part: forecasts[part]._replace(variance=reduced[part].values) for part in parts}
        errors = np.abs(_measures(question.distribution(x, forecasts | near)) - exact).max(axis=0)
        errors /= np.maximum(exact[0], 0.3 if model.classes else 1e-300)
        close = _CLOSE_IF_DISCRETE if model.family.discrete else _CLOSE
        if np.quantile(errors, 0.93) < close * min(0.1 + size / 200, 1):  # a few atoms cost little
            return reduced, []
    error = np.quantile(errors, 0.9)
    caution = (
        "The model has too many coefficients for the export to hold their errors, so its "
        f"intervals' widths are off by {error:.0%} or more in one row in ten. Fit fewer "
        "columns or pairs, or use `predict` where the intervals matter."
    )
    return reduced, [caution] if error > _TOO_FAR else []


def _measures(predicted: Any) -> Floats:
    """Return each row's sd, and then its probabilities or its mean."""
    chances = predicted.probabilities.T
    return np.vstack([predicted.std(), chances if len(chances) else predicted.mean()])
