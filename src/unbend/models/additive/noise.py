"""What the terms leave over: how its spread varies, and how heavy its tails are."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from unbend.arrays import Floats
from unbend.bases.design import Component, Design
from unbend.bases.quantiles import distinct, middle, quantiles
from unbend.models.additive.draft import Draft
from unbend.models.shapes.layout import Layout
from unbend.models.shapes.rows import Rows
from unbend.models.shapes.surface import Surface, Usage
from unbend.solve import evidence, student
from unbend.tables.variable import Variable

_STEPS = 4
_INTERVALS = 8
_WIDEST = 30.0  # sd over the median sd. With more, the fit gives up on its hardest rows
_MOST_COLUMNS = 30
_MOST_LEVELS = 200
_FEWEST_IN_LEVEL = 5
_LEAST_GAIN = 0.001  # in log evidence a row


@dataclass(frozen=True)
class Spread:
    """The log of the noise's sd, as a sum of terms. One may be of the model's own median."""

    surface: Surface
    median: Variable
    marks: Floats  # of the median
    limits: tuple[float, float]  # as far as the sum went on the training rows
    typical: float  # the mean variance there

    def variance(self, x: Mapping[str, Floats], median: Floats) -> Floats:
        """The noise's variance in each row, as a multiple of the typical."""
        log_sd = self.surface.value({**x, self.median.name: median})
        return np.asarray(np.exp(2 * log_sd.clip(*self.limits)) / self.typical)


@dataclass(frozen=True)
class Noise:
    """What the sample's errors show. `draft` is the last regression behind the spread."""

    variances: Floats  # in each row, as a multiple of the typical
    scale: float  # squared, where that is 1
    dof: float
    spread: Spread | None = None
    draft: Draft | None = None


def learn_noise(
    layout: Layout, squares: Floats, median: Floats, spread: bool, tails: bool, last: Noise
) -> Noise:
    """Fit the tails and the spread in turn, the spread by Fisher's scoring."""
    rows, study = layout.study.sample, layout.study

    def fitted(variances: Floats) -> Noise:
        if tails:
            return Noise(variances, *student.fitted(squares / variances, rows.repeats))
        scale = float(np.average(squares / variances, weights=rows.weights))
        return Noise(variances, max(scale, 1e-200), np.inf)

    def following(log_sd: Floats) -> tuple[Noise, float]:
        variances = np.exp(2 * log_sd)
        typical = float(np.average(variances, weights=rows.weights))
        return fitted(variances / typical), typical

    even = fitted(np.ones(len(rows)))
    if not spread or study.survey.mass < 30:
        return even
    name = f"predicted {study.target.name}"
    while name in rows.x:
        name += "_"
    variable = Variable(name, "number", low=float(median.min()), high=float(median.max()))
    layout.place(name, *distinct(median, rows.weights))
    rows = replace(rows, x={**rows.x, name: median})
    # Errors far below the rest are exact ties, which would draw the spread down without end.
    squares = squares + 0.01 * even.scale

    noise, draft = (fitted(last.variances) if last.spread else even), None
    design = _design(layout, variable, _scored(squares, even))
    for step in range(_STEPS):
        z = np.log(noise.variances) / 2 + _scored(squares, noise)
        draft = Draft.of(rows, design, z, start=draft.tuned.precision if draft else None)
        if not _is_real(draft):
            return even
        if step == 1:
            worth = [draft.worth(j) for j in range(len(design.components))]
            least = min(max(1.0, _LEAST_GAIN * draft.gram.count / 4), max(worth))
            draft = draft.keeping(
                [p for p, w in zip(design.components, worth, strict=True) if w >= least]
            )
            design = draft.design
        log_sd = draft.fitted.clip(
            *middle(draft.fitted, rows.weights) + np.log([1 / _WIDEST, _WIDEST])
        )
        noise, typical = following(log_sd)
    assert draft is not None
    usage = Usage.of(design, draft.tuned.ridge.data)
    surface = Surface.of(design, draft.tuned.ridge, np.ones(1), usage, banded=True)
    if (cap := _cap(log_sd, squares, noise, rows.repeats)) < log_sd.max():
        log_sd = log_sd.clip(max=cap)
        noise, typical = following(log_sd)
    found = Spread(surface, variable, layout.marks[name], (float(log_sd.min()), cap), typical)
    return replace(noise, spread=found, draft=draft)


def _cap(log_sd: Floats, squares: Floats, noise: Noise, repeats: Floats) -> float:
    """Where log sd stops. Two causes of noise multiply in the sum, though they may only add."""

    def likelihood(cap: float) -> float:
        cut = (log_sd - cap).clip(0)
        t2 = squares * np.exp(2 * cut) / (noise.scale * noise.variances)
        return float(repeats @ (student.logpdf(t2, noise.dof) + cut) - 2 * cut.any())

    caps = quantiles(*distinct(log_sd, repeats), 50)[-5:]
    return float(max([log_sd.max(), *caps], key=likelihood))


def _scored(squares: Floats, noise: Noise) -> Floats:
    """The step in log sd that each row calls for. It is bounded, so no one row decides."""
    dof, t2 = min(noise.dof, 30), squares / (noise.scale * noise.variances)
    return (student.trust(t2, dof) * t2 - 1) * (dof + 3) / (2 * dof)


def _design(layout: Layout, median: Variable, scored: Floats) -> Design:
    study = layout.study
    intervals = int(np.clip(0.7 * study.survey.mass**0.25, 2, _INTERVALS))
    usable = [v for v in study.variables if len(v.labels) <= _MOST_LEVELS]
    parts = [_common(layout.component(v, intervals, main=False), study.sample) for v in usable]
    parts = [part for part in parts if part.blocks]
    if len(parts) > _MOST_COLUMNS:
        rows = replace(study.sample, y=scored).thinned(2**13)
        alone = (Draft.of(rows, Design((part,)), rows.y, tolerance=1) for part in parts)
        best = np.argsort([-draft.tuned.log_evidence for draft in alone])[:_MOST_COLUMNS]
        parts = [parts[k] for k in np.sort(best)]
    if median.high > median.low or not parts:
        parts.append(layout.component(median, intervals, main=False))
    return Design(tuple(parts))


def _common(part: Component, rows: Rows) -> Component:
    """Without the levels whose few rows cannot tell a wide spread from a shifted mean."""
    if not part.is_levels:
        return part
    mass = np.bincount(rows.x[part.name].astype(np.int64), rows.weights, part.basis.size)
    return Component.of(part.columns, part.basis, [part.features[:, mass >= _FEWEST_IN_LEVEL]])


def _is_real(draft: Draft) -> bool:
    data, n_terms = draft.tuned.ridge.data, len(draft.design.components)
    flat = evidence.one_response(data.yy.clip(1e-200), data.count - 1)[1]
    chance = 4 + n_terms / 4
    return bool(draft.tuned.log_evidence - flat > max(chance, _LEAST_GAIN * data.count))
