"""Curves whose rows are in memory, which the driver fits under their likelihood."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from unbend.arguments import tails
from unbend.arrays import Bools, Floats
from unbend.bases.quantiles import are_far
from unbend.bases.response import IDENTITY
from unbend.columns.table import Chunk
from unbend.driver.conjugate.posterior import Settings
from unbend.driver.curve import ConjugateSolver, CurveSolution
from unbend.driver.irls import Fit
from unbend.driver.nonlinear import PROFILED, Deferred, LawPosterior, LawSolver, Profiles
from unbend.driver.outliers import GAP, Errors, lone, outliers
from unbend.driver.predictor import MEAN, Working
from unbend.errors import InputError
from unbend.fitting.curves import feet, ranking
from unbend.fitting.curves.state import QUICK, CurveState, Kept
from unbend.fitting.curves.sums import check_some_rows, rows_of
from unbend.fitting.evaluation import encoder
from unbend.frames.features import Roles
from unbend.frames.rows import Rows
from unbend.laws.batch import RowLikelihood
from unbend.laws.fits import Fits
from unbend.laws.glance import bend
from unbend.laws.law import Law
from unbend.likelihoods.censored import check_durations
from unbend.likelihoods.gaussian import Gaussian, PowerSpread
from unbend.likelihoods.glm import MeanGlm
from unbend.limits import MOST_KEPT, MOST_LEVELS
from unbend.passes.threads import serial_blas
from unbend.predictive.student import Predictive
from unbend.solve.student import critical_value
from unbend.tables.marks import BOUND
from unbend.tables.observation import SIGMA, X_NOISE
from unbend.tables.source import Source, naming_rows
from unbend.tables.survey import Tally

_MANY = 10_000  # rows, among which none that the fit has seen has a leverage that matters
# A warning needs an interval three times the classical one. In simulations, a law that bent so
# little at that reach had none over 1.3 times.
_REACH, _STRAIGHT = 3.0, 0.6

CurveFit = Fit[MeanGlm, CurveSolution]


def read(
    empty: CurveState, source: Source, family: type[MeanGlm]
) -> tuple[Rows, CurveState, Chunk]:
    """Return all the rows, the state with its target as the family reads it, and the cells."""
    check_size(source.table.n_rows)
    chunk, schema = source.gathered(), empty.features.schema
    check_some_rows(len(chunk), source)
    column = chunk[schema.target.name]
    target = schema.target.including(Tally.of(column, chunk.rows, None, MOST_LEVELS))
    target = family.reads(target, target.encode(column))
    features = replace(empty.features, schema=replace(schema, target=target))
    state = replace(empty, features=features, n_dropped=source.table.n_rows - len(chunk))
    rows, notes = checked_rows(state, family, source, features.roles, chunk)
    return rows, replace(state, notes=(*state.notes, *notes)), chunk


def checked_rows(
    state: CurveState, family: Any, source: Source, roles: Roles, chunk: Any, sigma: Any = None
) -> tuple[Rows, list[str]]:
    """Return the chunk's rows, and any warnings. The family refuses rows that it cannot take."""
    encode = encoder(state.features.schema, family, roles)
    name = encode.target.name
    chunk = replace(
        chunk, columns={**chunk.columns, name: chunk[name].as_kind(encode.target.kind, name)}
    )
    with naming_rows(source.table):
        rows = rows_of(state, chunk, roles, sigma, True, source.screen.unit)
        encode(chunk)
        if BOUND in rows.x and len(rows):
            check_durations(rows, name, (rows.y.min(), int(rows.numbers[rows.y.argmin()])))
    return rows, source.notes()


def check_size(count: int) -> None:
    if count > MOST_KEPT:
        raise InputError(
            f"A law, or a curve with `spread`, keeps its rows, and {count:,} are more than the "
            f"limit of {MOST_KEPT:,}. Fit a sample of them, or their means with `weights`."
        )


def family_for(kind: type[MeanGlm], rows: Rows, settings: Settings, spread: bool | None) -> MeanGlm:
    if kind is not Gaussian:
        return kind.for_law(rows)[0]
    return Gaussian(known=not settings.relative, learns_spread=spread)


def refitted(state: CurveState, rows: Rows | None = None, near: bool = False) -> CurveState:
    """Fit the kept rows again, or these instead. A law that is `near` needs no search."""
    learned = state.kept or Kept(state.sample, state.learned.basis, None, state.family)
    learned = learned if rows is None else replace(learned, rows=rows)
    state = _refitted(state, learned, near)
    for turn in range(feet.TURNS if state.features.sigma_x else 0):
        rows, chances = cast(Kept, state.learned).rows, cast(Kept, state.learned).probabilities
        moved = at_feet(state, rows)
        state = _refitted(state, replace(learned, rows=moved), near or turn > 0)
        if state.kept and not state.kept.probabilities:  # a law that is near is not ranked again
            learned_now = replace(state.kept, probabilities=chances)
            state = replace(state, learned=learned_now).with_posterior(state.posterior)
        if feet.have_settled(rows, moved) or (learned.law == QUICK and not state.law):
            break
    return state


def at_feet(state: CurveState, rows: Rows) -> Rows:
    """Return rows that have errors in x, with their feet on this curve."""
    posterior = state.posterior
    dispersion = np.nan_to_num(posterior.variance, nan=1)
    return feet.moved(rows, state.features, lambda x: posterior.curve([x]), dispersion)


def _refitted(state: CurveState, learned: Kept, near: bool) -> CurveState:
    rows, last = feet.adjusted(learned.rows, state.features), state.solved
    state = replace(state, learned=learned, spread=None)
    settings = state.settings
    if learned.law is not None:  # polynomials are ranked beside laws by least squares
        settings = replace(settings, alpha=0.0, choose_degree=False)
    families = [learned.family]
    if isinstance(learned.family, Gaussian):
        families = [replace(learned.family, sigma=state.typical_sigma)]
    elif not near:
        families = learned.family.for_law(rows)
    exact = ConjugateSolver(state.features, learned.basis, settings, state.coef_names)

    def fit_of(law: Law | None, earlier: Floats | None = None) -> CurveFit:
        fits = []
        for family in families:
            solver: Any = exact
            if law:
                solver = LawSolver(state.features, law, family.link)
                solver = solver if earlier is None else replace(solver, earlier=earlier, searches=0)
            fits.append(family.fitted_by(rows, solver))
        if len(fits) == 1:
            return fits[0]
        return max(fits, key=lambda fit: fit.likelihood.log_evidence(rows, fit))

    chances = None
    if near and isinstance(last, LawPosterior):
        fit = fit_of(last.law, last.coef)
    elif isinstance(learned.law, str):
        fit, chances = ranking.best(rows, families[0], exact, fit_of, learned.law == QUICK)
    else:
        fit = fit_of(learned.law)
    family, posterior = fit.likelihood, fit.eta[MEAN].posterior
    if isinstance(learned.law, Law):
        posterior = replace(posterior, log_evidence=ranking.evidence_of(rows, fit))
    if not np.isnan(posterior.variance):
        posterior = replace(posterior, dof=family.noise_dof(rows, posterior.edf))
    precision = fit.solutions[MEAN].sample.precision
    learned = replace(learned, family=family, probabilities=chances, precision=precision)
    return replace(state, learned=learned).with_posterior(posterior)


def with_spread(state: CurveState) -> CurveState | None:
    """Return sums with the spread and the curve of their sample, if that shows uneven noise."""
    rows, posterior = state.sample, state.posterior
    x = state.features.expand(rows.x)
    mean, leverage = posterior.curve(x), posterior.leverage(x)
    if np.isnan(posterior.variance) or not PowerSpread.shown_by(mean, rows.y - mean, leverage):
        return None
    sample = Kept(rows, state.learned.basis, None, Gaussian(learns_spread=None))
    pilot = refitted(replace(state, learned=sample))
    spread = cast(Gaussian, pilot.family).spread
    return replace(state, spread=spread).with_posterior(pilot.posterior) if spread else None


def fits(state: CurveState) -> Fits:
    """Return a law as a batch of one."""
    kept, posterior = state.kept, state.posterior
    assert kept
    assert isinstance(posterior, LawPosterior)
    rows = feet.adjusted(kept.rows, state.features)
    x, working = np.array(state.features.expand(rows.x)), Working(rows, rows.y, kept.precision)
    return posterior.fits(x, working, row_likelihood(kept.family))


def row_likelihood(family: MeanGlm) -> RowLikelihood | None:
    """Return None where the squares are the deviance."""
    return None if isinstance(family, Gaussian) else partial(_in_mean, family)


def _in_mean(family: MeanGlm, y: Floats, marks: Mapping[str, Floats], means: Floats) -> Floats:
    x = {name: values.ravel() for name, values in marks.items()}
    rows, means = Rows(np.zeros(0, np.int64), x, y.ravel(), None), means + 0 * y
    derivatives = family.derivatives_in_mean(rows, np.nan_to_num(means.ravel()))
    return np.asarray(np.reshape(derivatives, (3, *y.shape)) + 0 * means)


def profiled(state: CurveState) -> CurveState:
    """Return the state with a law's profile intervals, which wait if no warning needs them."""
    kept, posterior = state.kept, state.posterior
    if kept is None or not isinstance(posterior, LawPosterior) or np.isnan(posterior.variance):
        return state
    state = state.with_posterior(posterior)  # a copy, which no update will change
    is_straight = _is_straight(state, kept, posterior)
    known = None if is_straight else posterior.profiled(fits(state), PROFILED)
    limits = Deferred(partial(_profiles, state, known), known.interval if known else None)
    return state.with_posterior(replace(posterior, limits=limits))


def _is_straight(state: CurveState, kept: Kept, fit: LawPosterior) -> bool:
    if not isinstance(kept.family, Gaussian) or state.features.sigma_x or kept.precision is None:
        return False
    x, reach = state.features.expand(kept.rows.x), _REACH * critical_value(PROFILED, fit.dof)
    roots = np.sqrt(kept.rows.repeats * kept.precision / fit.variance)
    return not fit.tangled.any() and bend(fit.law, x, roots, fit.coef, reach) < _STRAIGHT


@serial_blas()
def _profiles(state: CurveState, known: Profiles | None) -> Profiles:
    posterior, family, batch = cast(LawPosterior, state.posterior), state.family, fits(state)
    profiles = known or posterior.profiled(batch, PROFILED)
    if state.settings.guarded and isinstance(family, Gaussian) and state.has_one_input:
        x = cast(Kept, state.kept).rows.x[state.features.names[0]]
        return posterior.banded(batch, profiles, x)
    # With a link the band is on its scale, which keeps it in range.
    return profiles if family.link == IDENTITY else profiles._replace(edges=profiles.edges[:0])


def coef_interval(state: CurveState, level: float) -> Floats:
    tails(level)
    if not isinstance(fit := state.posterior, LawPosterior):
        return np.array(Predictive(fit.coef, fit.coef_sd, fit.dof).interval(level))
    if level == PROFILED or state.kept is None or np.isnan(fit.variance):
        return fit.interval.copy()
    return fit.profiled(fits(state), level).interval


def outlying(state: CurveState, rows: Rows) -> list[int]:
    """Return the numbers of the outliers among these, which are all the rows of the fit."""

    def without(left_out: Bools) -> Errors:
        astray = are_far(rows.y, rows.weights)[left_out].any()  # it may have misled the search
        try:
            rest = refitted(state, rows.take(~left_out), near=not astray)
        except InputError:  # the other rows do not determine the curve, so none can be judged
            return Errors(0 * rows.y, rows.repeats)
        return errors(rest, rows, left_out)

    none, fits = np.zeros(len(rows), bool), [state]
    if isinstance(family := state.family, Gaussian) and family.spread:
        # A spread may be no more than the work of an outlier, and would hide it.
        even = Kept(rows, state.learned.basis, state.law, replace(family, learns_spread=False))
        fits.append(
            refitted(replace(state, learned=even).with_posterior(state.posterior), near=True)
        )
    for fit in fits:
        if far := judged(state, errors(fit, rows, none), rows, without):
            return far
    return []


def judged(
    state: CurveState, missed: Errors, rows: Rows, without: Callable[[Bools], Errors]
) -> list[int]:
    """A curve has no Student's weights to discount a milder outlier, so it sets those aside too."""
    far = lone(outliers(missed, rows.y, without, for_good=not state.is_curve), missed.scaled)
    if not far.any():
        return []
    # Without a row, a law may have no idea where it lies. What the row costs the fit is the truth.
    rest = without(far)
    cost = rows.repeats @ ((missed.raw**2 - ~far * rest.raw**2) / rest.noise) / far.sum()
    sizes = np.minimum(np.abs(rest.scaled), np.where(far, np.sqrt(max(cost, 0)), np.inf))
    unlikely = rest._replace(scaled=sizes).beyond_chance(far)[far].all()
    if not (unlikely and sizes[far].min() > GAP * sizes[~far].max()):
        return []  # they are only the end of a heavy tail, or of the curve
    return sorted(rows.numbers[far].tolist())


def errors(state: CurveState, rows: Rows, left_out: Bools) -> Errors:
    """Return the errors of a fit that had all these rows, but for those `left_out`."""
    x, posterior = state.features.expand(rows.x), state.posterior
    mean = posterior.curve(x)
    sigma = np.hypot(rows.x[SIGMA], rows.x.get(X_NOISE, 0))
    noise, signed = state.noise_variance(mean, sigma), np.zeros(len(rows))
    if len(rows) <= _MANY:
        signed = -posterior.variance * posterior.leverage(x)
    signed[left_out] = posterior.variance * posterior.leverage([column[left_out] for column in x])
    dof = state.count - posterior.edf
    return Errors.of(rows.y, mean, noise, signed, rows.repeats, max(dof, 1))
