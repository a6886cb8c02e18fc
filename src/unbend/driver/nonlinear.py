"""The solver for a law: a search for starts, Gauss and Newton's method, and profile intervals.

Each coefficient is a linear predictor that has only an intercept, so its design is the law's slope
in it. Those slopes, side by side, give the one joint covariance.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack

from unbend.arrays import Bools, Floats
from unbend.bases.response import IDENTITY, Response
from unbend.driver.conjugate.posterior import CurvePosterior
from unbend.driver.curve import CurvePredictor, CurveSolution
from unbend.driver.likelihood import Scale
from unbend.driver.predictor import Working
from unbend.errors import InputError, counted
from unbend.frames.features import Features
from unbend.laws.along import Span
from unbend.laws.batch import Batch, Prior, RowLikelihood
from unbend.laws.coordinates import LawCoordinates
from unbend.laws.fits import Between, Fits
from unbend.laws.law import Law
from unbend.laws.search import SEARCH_ROWS, best_fit, one_step, spread_rows, squares_of
from unbend.solve import student
from unbend.solve.priors import SLACK

PROFILED = 0.95  # the level of the profile intervals that a fit keeps
_LOST = 1e-9  # a singular value of the scaled slopes, under which a direction is lost to rounding
_FLAT = 1e-280  # a slope so small that the coefficient's error would overflow: it has no effect
_LINEAR = 0.25  # of a half-width: profile intervals this near the classical ones need no more
_ANCHORS = 25
_EXACT = (
    1e21  # y's squares over the noise's: so close a fit is linear, and rounding hides its profile
)
_SEARCHES = 2  # the first weights may change which valley is deepest, and later ones will not


@dataclass(frozen=True)
class Tangent:
    """A law near its best fit, as a basis: its slope in each coefficient."""

    law: Law
    point: Floats
    intercept = False

    @property
    def size(self) -> int:
        return len(self.point)

    def columns(self, x: Sequence[Floats]) -> Iterator[Floats]:
        return (slope[0] for slope in self.law.at(x, self.point[None], range(self.size))[1])

    def raw_columns(self, x: Sequence[Floats]) -> Floats:
        raise InputError("A law is not linear in its coefficients, so it has no design matrix.")

    def in_raw(self) -> Iterator[Floats]:
        return iter(np.eye(self.size))


@dataclass(frozen=True)
class Borrowed:
    """What one of many curves learned from the others, as a `Prior` about its own fit."""

    coordinates: LawCoordinates
    precision: Floats
    pull: Floats
    is_whole: bool  # whether its own rows are in that already
    between: Between | None = None


class Profiles(NamedTuple):
    interval: Floats  # the profile intervals at PROFILED
    edges: Floats  # the fits at their ends, and those that are lowest and highest at the anchors
    anchors: Floats | None = None  # values of x, where the law is far from linear


@dataclass(frozen=True)
class Deferred:
    """Profiles that are made at first use. Intervals wait only if they can warn of nothing."""

    work: Callable[[], Profiles]
    interval: Floats | None = None

    @cached_property
    def profiles(self) -> Profiles:
        return self.work()


@dataclass(frozen=True, kw_only=True)
class LawPosterior(CurvePosterior):
    basis: Tangent
    tangled: Bools  # the coefficients that the data cannot tell apart
    limits: Profiles | Deferred
    borrowed: Borrowed | None = None

    @classmethod
    @np.errstate(all="ignore")
    def of(
        cls, law: Law, x: Floats, working: Working, known: bool, earlier: Floats | None = None
    ) -> Self | None:
        """Fit by least squares, or return None if the law is not defined in every row.

        The noise is estimated unless it is `known`. The result has no `limits` yet.
        """
        y, roots = working.z, np.sqrt(working.rows.repeats * working.precision)
        squares = squares_of(law, x, y, roots)
        if earlier is not None and np.isfinite(working.deviance):  # z and W hold only near there
            point: Floats | None = one_step(squares, earlier)
        else:
            point = best_fit(squares, earlier)
        if point is None:
            return None
        free, size = np.flatnonzero(law.free), len(law.names)
        value, slopes = law.at(x, point[None], free)
        matrix = slopes[:, 0] * roots
        lengths = np.abs(matrix).max(axis=1)
        lengths[~(lengths > _FLAT)] = np.inf
        upper = np.tri(len(free), min(matrix.shape)).T
        _, sizes, axes = np.linalg.svd(
            lapack.dgeqrf((matrix / lengths[:, None]).T)[0][: len(free)] * upper
        )
        rank = int(np.sum(sizes > _LOST * sizes[0]))
        root, tangled = np.zeros((size, rank)), np.zeros(size, bool)
        root[free] = axes[:rank].T / sizes[:rank] / lengths[:, None]
        tangled[free] = np.abs(axes[rank:]).max(axis=0, initial=0) > 1e-4
        rss, variance, dof = float(np.sum(((y - value[0]) * roots) ** 2)), 1.0, np.inf
        if not known:
            dof = max(float(working.rows.repeats.sum()) - rank, 0.0)
            rounding = (np.finfo(float).eps * np.abs(y * np.sqrt(working.precision)).max() / 4) ** 2
            variance = max(rss / dof, rounding, 1e-300) if dof > SLACK else np.nan
        return cls(
            *(0 * point, root, rss, rank, 0.0, variance, dof),
            basis=Tangent(law, point),
            origin=0.0,
            coef=point,
            by_degree=np.zeros(0),
            tangled=tangled,
            limits=Profiles(np.full((2, size), np.nan), np.zeros((0, size))),
        )

    @property
    def law(self) -> Law:
        return self.basis.law

    @property
    def profiles(self) -> Profiles:
        return self.limits.profiles if isinstance(self.limits, Deferred) else self.limits

    @property
    def interval(self) -> Floats:
        return self.profiles.interval if self.limits.interval is None else self.limits.interval

    @property
    def edges(self) -> Floats:
        return self.profiles.edges

    @property
    def anchors(self) -> Floats | None:
        return self.profiles.anchors

    @property
    def coef_sd(self) -> Floats:
        return np.where(self.tangled, np.inf, super().coef_sd)

    def gradient(self, x: Floats | Sequence[Floats]) -> Floats:
        return self.law.at(x, self.coef[None], range(len(self.coef)))[1][:, 0]

    def curve(self, x: Floats | Sequence[Floats]) -> Floats:
        value = self.law.at(x, self.coef[None])[0][0]
        return np.where(np.isinf(value), np.nan, value)

    @np.errstate(all="ignore")
    def moments(self, x: Floats | Sequence[Floats]) -> tuple[Floats, Floats]:
        """Each fit at the end of a profile is plausible, so the band reaches at least so far."""
        mean = self.curve(x)
        apart = (self.law.at(x, np.vstack([self.coef, self.edges]))[0] - mean) ** 2
        farthest = np.where(np.isfinite(apart), apart, 0).max(axis=0)
        farthest /= student.critical_value(PROFILED, self.dof) ** 2
        return mean, np.fmax(self.variance * self.leverage(x), farthest) + 0 * mean

    @property
    def is_lopsided(self) -> bool:
        return self.anchors is not None

    @np.errstate(all="ignore")
    def sides(self, x: Floats | Sequence[Floats]) -> tuple[Floats, Floats]:
        """The band is the envelope of the `edges`, which is exact only at the anchors.

        Elsewhere it is raised by as much as it would fall short for a linear law.
        """
        if self.anchors is None:
            return super().sides(x)
        mean = self.curve(x)
        apart = np.nan_to_num(self.law.at(x, self.edges)[0] - mean, posinf=0, neginf=0)
        reach = np.array([-apart.min(axis=0), apart.max(axis=0)]).clip(0)
        pinned = np.hstack([self.root.T, self.root.T @ self.gradient([self.anchors])])
        pinned, here = (v / np.hypot.reduce(v) for v in (pinned, self.root.T @ self.gradient(x)))
        cosine = np.abs(np.nan_to_num(pinned).T @ np.nan_to_num(here, nan=1)).max(axis=0)
        variances = (reach / cosine.clip(0.5, 1) / student.critical_value(PROFILED, self.dof)) ** 2
        alone = variances.copy()
        for chance, rival in self.rivals:
            centre, spread = rival.moments(x)
            more = spread + np.array([mean - centre, centre - mean]).clip(0) ** 2 - alone
            variances += chance * np.where(np.isfinite(more), more, 0)
        return mean, variances + 0 * mean

    def at(self, x: Floats | Sequence[Floats]) -> tuple[Floats, Floats]:
        if self.anchors is None:
            return super().at(x)
        mean, variances = self.sides(x)
        return mean, variances.max(axis=0)

    def halfway_from(self, old: Self) -> Self:
        point = (self.coef + old.coef) / 2
        return replace(self, coef=point, basis=Tangent(self.law, point))

    def fits(self, x: Floats, working: Working, exact: RowLikelihood | None) -> Fits:
        """Return it as a batch of one: under the `exact` likelihood, or else under its squares."""
        rows, y, marks = working.rows, working.z, dict[str, Floats]()
        roots = np.sqrt(rows.repeats * working.precision / self.variance)
        span, borrowed = Span.of(x), self.borrowed
        space = (
            borrowed.coordinates
            if borrowed
            else LawCoordinates.natural(self.law, x, y).about(self.coef)
        )
        if len(y) > (most := 2 * SEARCH_ROWS):  # a few rows on the curve itself stand for all
            some = spread_rows(x[0], most)
            roots = roots[some] * np.sqrt(roots @ roots / (roots[some] @ roots[some]))
            y, exact = self.curve(x := x[:, some]), None  # so many make ℓ a parabola
        if exact:
            y, roots, marks = (
                rows.y,
                np.sqrt(rows.repeats),
                {k: v[:, None] for k, v in rows.x.items()},
            )
        batch = Batch(space, x[..., None], y[:, None], roots[:, None], exact, marks)
        point, dof = space.of(self.coef[:, None]), np.array([self.dof])
        if borrowed is None:
            return Fits(batch, point, dof, span)
        prior = Prior(point, borrowed.precision[..., None], borrowed.pull[:, None])
        batch = (
            Batch.of_prior(space, len(x), prior)
            if borrowed.is_whole
            else replace(batch, prior=prior)
        )
        return Fits(batch, point, dof, span, between=borrowed.between)

    @np.errstate(all="ignore")
    def profiled(self, fits: Fits, level: float) -> Profiles:
        """Work out the profile intervals."""
        guesses = student.critical_value(level, self.dof) * self.coef_sd
        interval = np.clip([self.coef - guesses, self.coef + guesses], *self.law.ends)
        space = fits.batch.coordinates
        assert isinstance(space, LawCoordinates)
        if np.sum((fits.batch.y * fits.batch.roots) ** 2) > _EXACT:
            return Profiles(interval, np.zeros((0, len(self.coef))))
        ends, points = fits.coefficients(level)
        interval = np.where(self.tangled, interval, np.hstack([ends.lower, ends.upper]).T)
        edges = space.coef(points[..., ~self.tangled[self.law.free]].reshape(len(points), -1)).T
        return Profiles(interval, edges)

    @np.errstate(all="ignore")
    def banded(self, fits: Fits, profiles: Profiles, x: Floats) -> Profiles:
        """Give a law that is far from linear its band by profile too, over these values of x."""
        (interval, edges, _), space = profiles, fits.batch.coordinates
        assert isinstance(space, LawCoordinates)
        guesses = student.critical_value(PROFILED, self.dof) * self.coef_sd
        if not (len(edges) and np.isfinite(guesses).all()):
            return profiles
        if np.all(np.abs(np.abs(interval - self.coef) - guesses) <= _LINEAR * guesses):
            return profiles
        values = np.unique(x)
        places = np.linspace(0, len(values) - 1, min(2 * len(values) - 1, _ANCHORS))
        anchors = np.interp(places, np.arange(len(values)), values)
        copies = replace(fits.take(np.zeros(len(anchors), int)), tolerance=1e-5)
        outermost = copies.ends(lambda u, k: copies.along(u, k).at((anchors[k], 0.0)), PROFILED)
        edges = np.vstack([edges, space.coef(outermost.points.reshape(len(fits.points), -1)).T])
        return Profiles(interval, edges, anchors)


@dataclass(frozen=True)
class LawSolver:
    """Each step fits the law by least squares to a working response, which is on its own scale."""

    features: Features
    law: Law
    link: Response = IDENTITY
    earlier: Floats | None = None  # the last step's coefficients
    searches: int = _SEARCHES  # that are still to come; after those it only descends

    def solve(self, working: Working, scale: Scale) -> CurveSolution:
        x, count = np.array(self.features.expand(working.rows.x)), working.rows.repeats.sum()
        if (size := int(self.law.free.sum())) > count:
            raise InputError(
                f"Too few rows: the law has {counted(size, 'coefficient')}, and there are only "
                f"{counted(count, 'row')}. Give more, or fix some with `bounds`."
            )
        # A search under weights that hold only near the last fit could end anywhere.
        earlier = None if self.searches and np.isnan(working.deviance) else self.earlier
        posterior = LawPosterior.of(self.law, x, working, scale.dispersion is not None, earlier)
        if posterior is None:
            spans = zip(self.features.names, x.min(axis=1), x.max(axis=1), strict=True)
            where = " and ".join(f"{name!r} from {low:g} to {high:g}" for name, low, high in spans)
            raise InputError(
                f"No coefficients were found that make {self.law.text!r} finite for every {where}. "
                "Look for a log or a power of a negative number, or a division by 0. Leave such "
                "rows out, or give `start`."
            )
        later = replace(self, earlier=posterior.coef, searches=max(self.searches - 1, 0))
        eta = CurvePredictor(self.features, posterior, self.link)
        return CurveSolution(later, eta, working)
