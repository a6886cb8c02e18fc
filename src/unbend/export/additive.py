"""A model from `fit` as a program."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from unbend.answers.question import Question
from unbend.arguments import tails
from unbend.arrays import Floats
from unbend.bases.building import BLANK, below, labelled, total
from unbend.bases.expression import Node, node
from unbend.driver.family import Asked, Written
from unbend.driver.posterior import LinearPredictor
from unbend.errors import InputError, warn
from unbend.export.program import Program
from unbend.export.variance import Reduced, Variance
from unbend.fitting.additive.pipeline import AdditiveFit
from unbend.tables.symbols import Symbols
from unbend.terms.term import Effect

_SIZES = 0, 4, 8, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384  # of atoms, in all the parts together
# As shares of a row's sd. A discrete target's quantiles jump, so it needs to be closer.
_CLOSE, _CLOSE_IF_DISCRETE, _TOO_FAR = 0.02, 0.002, 0.1


def program(gam: AdditiveFit, level: float, outside: bool) -> Program:
    schema, x = gam.schema, Symbols.of(gam.schema)
    for eta in gam.eta.values():
        if drift := eta.design.drift:
            raise InputError(
                f"The drift in {drift.time!r} cannot be exported: a forecast starts from the "
                "latest rows, and `update` moves it on. Use `predict`, or fit without `time`, and "
                "give any cycle as a `periodic` column."
            )
    quantiles = {"median": 0.5, **dict(zip(("lower", "upper"), tails(level).tolist(), strict=True))}
    forecast, done = partial(_forecast, gam, _variances(gam)), dict[str, Written]()

    def once(part: str, own: Symbols) -> Written:
        return done.get(part) or done.setdefault(part, forecast(part, own))

    trees = gam.family.expressed(Asked(x, once, quantiles, gam.classes), gam.eta)
    if sizes := [x[key] for key in schema.observation.sizes]:
        faults = total(own.missing + below(own.value, 0) for own in sizes)
        trees = {
            name: below(0, faults, BLANK, labelled(k, name) if k.op != "cell" else k)
            for name, k in trees.items()
        }
    if outside:
        trees["outside"] = x.outside([v.name for v in schema.variables])
    named = {v.name for v in schema.variables} | {*schema.observation.sizes.values()}
    notes = [
        f"A model of {gam.n_rows:,} rows, from unbend. Its intervals hold {level:.4g} of the "
        "probability.",
        "The doubt in the model's own coefficients is approximated, so means and limits may differ "
        "from unbend's by a percent or so of the interval's width, and by more far from the data.",
    ]
    inputs = x.read()
    optional = [v.name for v in inputs if v.name not in named]
    return Program(schema.target.name, inputs, optional, notes).computing(trees)


def _forecast(gam: AdditiveFit, variances: Mapping[str, Reduced], part: str, x: Symbols) -> Written:
    eta, target = gam.eta[part], gam.schema.target
    about = f" for {gam.family.title(part, target)}" if part in variances else f" on the {part}"
    about *= len(gam.family.parts) > 1 or part not in variances
    effects = eta.effects[: len(eta.design.terms)]
    terms = [labelled(_effect(own, x, about), f"{own.term.name}{about}") for own in effects]
    z, own, between = _groups(eta, x, about)
    mean = labelled(total([eta.intercept, *terms, own]), f"sum{about}")
    if part not in variances:
        return Written(mean, node(0), between)
    doubts = [
        effect.term.new_value_variance(effect.variance)
        * below(0, total(x[name].unknown for name in effect.term.columns))
        for effect in effects
    ]
    variance = total([variances[part].expressed(x, z, f"doubt{about}"), *doubts])
    return Written(mean, labelled(variance, f"variance{about}"), between)


def _effect(effect: Effect, x: Symbols, about: str) -> Node:
    """A pair is a few products of one function of each column, by the SVD."""
    (first, *others), slots = effect.term.factors, effect.to_slots(effect.coefficients)
    if not others:
        return first.expressed(x, f"effect{about}", slots)
    (second,), name = others, effect.term.name + about
    left, sizes, right = np.linalg.svd(slots.reshape(len(first.features), -1), full_matrices=False)
    return total(
        first.expressed(x, f"{name} {k + 1}", sizes[k] * left[:, k])
        * second.expressed(x, f"{name} {k + 1}", right[k])
        for k in np.flatnonzero(sizes > 1e-9 * sizes[0])
    )


def _groups(eta: LinearPredictor, x: Symbols, about: str) -> tuple[list[Node], Node, Node]:
    """Z; the group's effect; and the variance that a new one adds."""
    if (groups := eta.group_effect) is None:
        return [node(1)], node(0), node(0)
    term, by_level = groups.term, x[groups.term.name].by_level
    z, names = [node(1)], ["effect", *(f"slope in {name}" for name in term.slopes)]
    for name, (mean, sd) in zip(term.slopes, term.scaling, strict=True):
        z.append(below(0, x[name].missing, 0, (x[name].value - mean) / sd))
    each = zip(z, names, groups.coefficients.T * groups.has_rows, strict=True)
    own = total(factor * by_level(name + about, values) for factor, name, values in each)
    new = total(z[j] * z[k] * value for (j, k), value in np.ndenumerate(groups.new))
    return z, own, below(0, by_level("was met", groups.has_rows.astype(float)), 0, new)


def _variances(gam: AdditiveFit) -> dict[str, Reduced]:
    """With the fewest atoms that over nine rows in ten cannot tell from them all.

    The rows are the training ones and, since new rows fall between those, blends of them.
    """
    question, parts, rng = Question(gam), gam.family.parts, np.random.default_rng(0)
    rows = gam.shown.take(np.arange(max(len(gam.shown), 600)) % len(gam.shown))
    x, others = dict(rows.x), rng.permutation(len(rows))
    for v in gam.schema.variables:
        if not v.labels:
            x[v.name] = x[v.name] + np.nan_to_num(x[v.name][others] - x[v.name]) * rng.uniform(
                0, 0.15, len(rows)
            )
    forecasts, variances = question.forecasts(x), {k: Variance(gam.eta[k], x) for k in parts}
    exact = _measures(question.distribution(x, forecasts))
    for size in _SIZES:
        found = {part: own.reduced(size // len(parts)) for part, own in variances.items()}
        near = {part: forecasts[part]._replace(variance=own.values) for part, own in found.items()}
        errors = np.abs(_measures(question.distribution(x, forecasts | near)) - exact).max(axis=0)
        errors /= np.maximum(exact[0], 0.3 if gam.classes else 1e-300)
        close = _CLOSE_IF_DISCRETE if gam.family.discrete else _CLOSE
        if np.quantile(errors, 0.93) < close * min(0.1 + size / 200, 1):  # a few atoms cost little
            return found
    if (error := np.quantile(errors, 0.9)) > _TOO_FAR:
        warn(
            [
                f"The model has too many coefficients for the export to hold their doubt, so its "
                f"intervals' widths are off by {error:.0%} or more in one row in ten. Fit fewer "
                "columns or pairs, or use `predict` where the intervals matter."
            ]
        )
    return found


def _measures(predicted: Any) -> Floats:
    """Each row's sd, and then its probabilities or its mean."""
    chances = predicted.probabilities.T
    return np.vstack([predicted.std(), chances if len(chances) else predicted.mean()])
