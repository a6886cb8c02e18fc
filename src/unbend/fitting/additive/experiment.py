"""A table of few runs, such as a designed experiment, as a response surface.

There the pairs and the bends must enter together, since any that is left out swells the noise that
the others are judged against. So all are weighed at once, and the likely ones are kept.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import rel_entr

from unbend.arrays import Bools, Floats
from unbend.bases.response import Response
from unbend.driver.irls import Fit
from unbend.driver.outliers import FAINT
from unbend.driver.penalised.inference import finished
from unbend.driver.penalised.posterior import LinearPredictor
from unbend.driver.penalised.regression import Regression
from unbend.driver.penalised.sums import Sums
from unbend.driver.predictor import MEAN, Working
from unbend.fitting.additive.pairs import Pair
from unbend.fitting.checks.holdout import HeldOut
from unbend.frames.frame import ModelFrame
from unbend.frames.rows import Rows
from unbend.likelihoods.continuous import transform
from unbend.likelihoods.continuous.family import Continuous, first_outliers
from unbend.moments.strips import matrix
from unbend.solve import selection
from unbend.solve.selection import Block
from unbend.terms.design import Design
from unbend.terms.pair import Margin, PairTerm
from unbend.terms.spline import SplineTerm
from unbend.terms.term import MainEffect, Term

REASON = (
    "With so few runs, all the pairs and bends were weighed together. No run can be spared, so the "
    "checks scale each run's error to that of a new run at the same settings."
)

_RUNS = 8, 100
_FEW = 25  # runs, among which a free θ or a spread can only seem to fit better
_MOST_FACTORS, _MOST_OBSERVED = 15, 8  # in a design, and in any other table
_MOST_SETTINGS = 7  # of one factor of a design
_BALANCED = 0.35  # the most that two factors of a design correlate, as after a lost run
_ALIKE = 0.9  # a correlation at which the runs cannot tell two effects apart
_CLEAR = 3.0  # in log evidence
_KEPT = 0.4  # the chance that it matters, at which a pair stays

# The chances that a block matters. Those of a pair are if none, one or both of its columns do.
_LINE, _BEND, _WIGGLE = (0.6,), (0.25, 0.45), (0.03, 0.12)
_PAIR, _BENT_PAIR = (0.03, 0.12, 0.3), (0.005, 0.06)


class Surface(NamedTuple):
    fit: Fit[Continuous, Regression]
    eta: LinearPredictor
    held: HeldOut
    warnings: list[str]


def surface(
    frame: ModelFrame, usual: Fit[Any, Regression], named: tuple[Pair, ...]
) -> Surface | None:
    """Return it if it is likelier than the `usual` fit, or for a design, not far less likely."""
    rows, variables = frame.sample, frame.variables
    fits = _RUNS[0] <= len(rows) <= _RUNS[1] and len(rows) == frame.survey.n_rows
    is_plain = rows.weights is None and not (
        frame.options.monotone or frame.index.time or frame.index.groupings
    )
    has_gaps = any(
        v.has_missing or v.periodic or len(v.labels) > 2 * _MOST_SETTINGS for v in variables
    )
    if not (fits and is_plain and 2 <= len(variables) <= _MOST_FACTORS) or has_gaps or named:
        return None
    mains = [_main_effect(frame, v.name) for v in variables]
    is_designed = _is_balanced(mains, rows)
    if not (is_designed or len(variables) <= _MOST_OBSERVED):
        return None
    # A pair may bend too, if the runs are twice as many as a full quadratic has coefficients.
    bends = len(mains) <= 4 and len(rows) >= (len(mains) + 1) * (len(mains) + 2)
    design = Design((*mains, *_pairs(mains, rows, bends)))
    family, solution = usual.likelihood, usual.solutions[MEAN]
    # The usual fit's evidence is at its best smoothness, θ and weights, and not their average.
    bar = family.log_evidence(rows, usual) - solution.edf / 2 - _CLEAR * len(solution.design.pairs)
    bar -= _CLEAR * (not family.link.is_identity) + 4 * _CLEAR * is_designed
    bar = -np.inf if is_designed and len(rows) < _FEW else bar
    if not is_designed:
        blocks = [*_blocks(design, _columns(design, rows))]
        links = ((link, link(rows.y)) for link in _links(frame, family))
        glances = (
            selection.glance(blocks, z - z.mean()) + _jacobian(link, rows) for link, z in links
        )
        if max(glances) < bar - _CLEAR - len(design.pairs):
            return None
    tried = [_fitted(frame, family, link, design) for link in _links(frame, family)]
    evidence, best = max(
        tried, key=lambda both: both[0] + _CLEAR * both[1].fit.likelihood.link.is_identity
    )
    return best if evidence > bar else None


def _links(frame: ModelFrame, usual: Continuous) -> Iterator[Response]:
    """A few runs can choose between the target's own scale and its log, and little more."""
    target = frame.target
    if usual.request.response != "auto":
        yield usual.link
        return
    yield transform.named("identity", target)
    if target.high > 3 * target.low > 0:
        yield transform.named("log", target)


def _main_effect(frame: ModelFrame, name: str) -> MainEffect:
    """A number's blocks are a line, a parabola, and whatever its further values can show."""
    values = np.unique(x := frame.sample.x[name])
    term = frame.term(name, 1 if len(values) < 5 else min(len(values) - 2, 5), True)
    if not isinstance(term, SplineTerm) or len(term.blocks) == 1:
        return term
    span = np.ptp(values)
    grid = np.linspace(values[0], values[-1], 50)
    grid = np.r_[values[0] - span / 2, grid, values[-1] + span / 2]
    u = 2 * (grid - values[0]) / span - 1
    powers = np.column_stack(
        [u, np.where(np.abs(u) > 1, 2 * np.abs(u) - 1, u * u)]
    )  # straight beyond
    features = np.linalg.lstsq(matrix(term.spline, grid), powers)[0]
    features = np.hstack(
        [term.unit[:, None], features, term.features[:, 2:][:, : min(len(values) - 3, 4)]]
    )
    # Each is made orthogonal to those before it over the runs, and keeps its own size.
    upper = np.linalg.qr(matrix(term.spline, x) @ features, mode="r")
    features = (features @ np.linalg.inv(upper / np.diag(upper)[:, None]))[:, 1:]
    blocks = (1, 1, features.shape[1] - 2) if features.shape[1] > 2 else (1, 1)
    return replace(term, features=features, blocks=blocks)


def _pairs(mains: list[MainEffect], rows: Rows, bends: bool) -> Iterator[PairTerm]:
    def margin(term: MainEffect) -> Margin:
        if term.smooth:
            functions = term.features[:, : 1 + bends]
            return Margin(term, functions, np.ones(functions.shape[1]))
        shares = np.bincount(rows.x[term.name].astype(np.int64), minlength=len(term.unit)) / len(
            rows
        )
        levels = replace(term, features=np.eye(len(shares)))
        return Margin(levels, np.eye(len(shares)) - shares, np.ones(len(shares)))

    for first, second in combinations([*map(margin, mains)], 2):
        size = len(first.scales) * len(second.scales)
        if size <= len(rows) and f"{first.term.name}:{second.term.name}" not in rows.x:
            yield PairTerm.of(first, second, size)


def _is_balanced(mains: list[MainEffect], rows: Rows) -> bool:
    if any(len(np.unique(rows.x[term.name])) > _MOST_SETTINGS for term in mains if term.smooth):
        return False
    design = Design(tuple(mains))
    x = _columns(design, rows)
    firsts = [
        x[:, span][:, : term.blocks[0]] for term, span in zip(mains, design.features, strict=True)
    ]
    return bool(np.max(np.triu(_overlaps(firsts), 1)) < _BALANCED)


def _columns(design: Design, rows: Rows) -> Floats:
    x = design.matrix(rows.x, design.n_features)
    return np.asarray(x - x.mean(axis=0))


def _overlaps(blocks: list[Floats]) -> Floats:
    """Return the root of the share of the smaller of each two blocks that the other can fit."""
    axes = [
        u[:, s > 1e-8 * s.max(initial=1e-300)]
        for u, s, _ in (np.linalg.svd(x, False) for x in blocks)
    ]
    sizes = np.array([max(each.shape[1], 1) for each in axes])
    owners = np.repeat(np.eye(len(axes)), [each.shape[1] for each in axes], axis=1)
    every = np.hstack(axes)
    return np.asarray(
        np.sqrt(owners @ (every.T @ every) ** 2 @ owners.T / np.minimum.outer(sizes, sizes))
    )


def _blocks(design: Design, x: Floats) -> Iterator[Block]:
    firsts = dict(
        zip(
            (t.name for t in design.fixed),
            np.cumsum([0, *(len(t.blocks) for t in design.fixed)]).tolist(),
            strict=False,
        )
    )
    for term, span in zip(design.fixed, design.features, strict=True):
        first, *more = np.split(x[:, span], np.cumsum(term.blocks)[:-1], axis=1)
        if term.columns[1:]:
            yield Block(first, _PAIR, tuple(firsts[name] for name in term.columns))
            yield from (Block(each, _BENT_PAIR, (firsts[term.name],)) for each in more)
        else:
            yield Block(first, _LINE)
            yield from (
                Block(each, chances, (firsts[term.name],))
                for each, chances in zip(more, [_BEND, _WIGGLE], strict=False)
            )


def _jacobian(link: Response, rows: Rows) -> float:
    return float(np.log(link.slope(rows.y).clip(1e-300)).sum())


def _fitted(
    frame: ModelFrame, usual: Continuous, link: Response, whole: Design
) -> tuple[float, Surface]:
    """Also return its log evidence, less what it cost to choose the blocks."""
    rows, z, x = frame.sample, link(frame.sample.y), _columns(whole, frame.sample)
    owners = np.repeat(np.arange(len(whole.fixed)), [len(term.blocks) for term in whole.fixed])

    def solved(kept: Bools) -> tuple[Regression, selection.Averaged, list[str]]:
        blocks = [*_blocks(whole, x[kept] - x[kept].mean(axis=0))]
        found = selection.averaged(blocks, z[kept] - z[kept].mean())
        stays, warnings = _staying(whole, blocks, found, owners)
        design = Design(tuple(term for term, stay in zip(whole.fixed, stays, strict=True) if stay))
        working = Working(
            rows, z - z[kept].mean(), None if kept.all() else np.where(kept, 1, FAINT)
        )
        sums, scale = Sums.of(design, working), usual.scale(MEAN)
        return (
            Regression.of(design, sums, scale, found.precisions[stays[owners]], None, working),
            found,
            warnings,
        )

    solution, found, warnings = solved(kept := np.ones(len(rows), bool))
    if usual.request.heavy_tails and (far := first_outliers(solution)).any():
        solution, found, warnings = solved(kept := ~far)
    family = Continuous(usual.request, usual.highest, usual.median, link, float(z[kept].mean()))
    family = replace(family, least_scale=usual.least_scale)
    # The chosen blocks fit better than the average over all choices does, which sets the noise.
    eta = finished(solution, max(found.variance / solution.eta.dispersion, 1))
    eta = replace(eta, dispersion=max(found.variance, eta.dispersion))
    fit = Fit(family, {MEAN: eta}, {MEAN: solution})
    chances, priors = found.chances, found.priors
    cost = np.sum(rel_entr(chances, priors) + rel_entr(1 - chances, 1 - priors))
    evidence = family.log_evidence(rows, fit) - float(cost)
    return evidence, Surface(fit, eta, _as_new_runs(fit, kept), warnings)


def _staying(
    whole: Design, blocks: list[Block], found: selection.Averaged, owners: Any
) -> tuple[Bools, list[str]]:
    """Return which terms stay, and a warning for each likely effect that others could stand for.

    The runs give effects that are alike only one chance between them, so those stay together.
    """
    names = [_name(term, k) for term in whole.fixed for k in range(len(term.blocks))]
    _, sets = connected_components(_overlaps([block.features for block in blocks]) > _ALIKE)
    together = np.array(
        [np.any(found.states[:, sets == k], axis=1).mean() for k in range(sets.max() + 1)]
    )[sets]
    is_likely = (together > _KEPT) & (found.chances > together / 4)
    stays = np.array(
        [len(t.columns) == 1 or is_likely[owners == j].any() for j, t in enumerate(whole.fixed)]
    )
    aliases = []
    for k in np.unique(sets[together > _KEPT]):
        order = np.flatnonzero(sets == k)[np.argsort(-found.chances[sets == k], kind="stable")]
        if len(alike := [names[j] for j in order if names[j]]) > 1:
            aliases.append(
                f"{alike[0]} from {' or '.join(alike[1:4])}{' or others' if alike[4:] else ''}"
            )
    if not aliases:
        return stays, []
    return stays, [
        f"The design cannot tell these effects apart: {'; '.join(aliases)}. The first of each is "
        "the likelier, only since pairs mostly involve columns that matter alone. Add runs that "
        "separate them."
    ]


def _name(term: Term, block: int) -> str:
    """The higher blocks have no name, since nobody would look for them in so few runs."""
    if block == 0:
        return term.name
    return f"the curvature in {term.name}" if block == 1 and not term.columns[1:] else ""


def _as_new_runs(fit: Fit[Continuous, Regression], kept: Bools) -> HeldOut:
    """A run's residual has the variance σ²(1 - h), and a new run's error would have σ²(1 + h)."""
    family, solution = fit.likelihood, fit.solutions[MEAN]
    rows, errors = solution.sample.rows, solution.sample.z - solution.fitted
    scale = family.parameters(rows.x, fit.eta)[1]
    scaled = errors / np.sqrt(1 - np.minimum(solution.leverage, 0.9))
    scaled /= np.sqrt(np.mean(scaled[kept] ** 2)) or 1
    centre = family.origin + solution.sample.z - np.where(kept, scaled * scale, errors)
    return HeldOut.of(family, rows, family.distribution(np.array([centre, scale]), fit.eta))
