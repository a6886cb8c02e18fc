"""A law's fit as a posterior: Laplace's about the optimum, widened by its profiles."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from unbend.arrays import Bools, Floats
from unbend.curves.fit import Fit, Settings
from unbend.curves.statistics import Batch
from unbend.curves.tangent import Tangent
from unbend.errors import listed
from unbend.laws.law import Law
from unbend.laws.profile import profile
from unbend.laws.search import SEARCH_ROWS, best_fit, spread_rows, squares_of
from unbend.solve import student
from unbend.solve.priors import SLACK

LEVEL = 0.95
_LOST = 1e-9  # a singular value of the scaled slopes, under which a direction is lost to rounding
_FLAT = 1e-280  # a slope so small that the coefficient's error would overflow: it has no effect
_LOPSIDED = 3.0  # times what the standard error says: past it, that error misleads


def roots(rows: Batch) -> Floats:
    """Of each row's weight in the sum of squares."""
    return np.asarray(np.sqrt(rows.repeats) / rows.sigma)


@dataclass(frozen=True, kw_only=True)
class LawFit(Fit):
    basis: Tangent
    tangled: Bools  # the coefficients that the data cannot tell apart
    interval: Floats  # the profile intervals at LEVEL
    edges: Floats  # the fits at their ends

    @classmethod
    @np.errstate(all="ignore")
    def of(
        cls, law: Law, rows: Batch, settings: Settings, earlier: Floats | None = None
    ) -> Self | None:
        """None if the formula is not defined in every row. It is not yet `profiled`."""
        if not (found := best_fit(squares_of(law, rows.x[0], rows.y, roots(rows)), earlier)):
            return None
        point, free, size = found[1], np.flatnonzero(law.free), len(law.names)
        value, slopes = law.at(rows.x[0], point[None], free)
        matrix = np.vstack(slopes) * roots(rows)
        lengths = np.abs(matrix).max(axis=1)
        lengths[~(lengths > _FLAT)] = np.inf
        upper = np.linalg.qr((matrix / lengths[:, None]).T, mode="r")
        _, sizes, axes = np.linalg.svd(upper)
        rank = int(np.sum(sizes > _LOST * sizes[0]))
        root, tangled = np.zeros((size, rank)), np.zeros(size, bool)
        root[free] = axes[:rank].T / sizes[:rank] / lengths[:, None]
        tangled[free] = np.abs(axes[rank:]).max(axis=0, initial=0) > 1e-4
        rss = float(np.sum(((rows.y - value[0]) * roots(rows)) ** 2))
        variance, dof = 1.0, np.inf
        if settings.relative:
            dof = max(float(rows.repeats.sum()) - rank, 0.0)
            rounding = (np.finfo(float).eps * np.abs(rows.y / rows.sigma).max() / 4) ** 2
            variance = max(rss / dof, rounding, 1e-300) if dof > SLACK else np.nan
        own: Any = {
            "tangled": tangled,
            "interval": np.full((2, size), np.nan),
            "edges": np.zeros((0, size)),
        }
        basis, none = Tangent(law, point), np.zeros(0)
        return cls(
            0 * point,
            root,
            rss,
            rank,
            0.0,
            variance,
            dof,
            basis=basis,
            origin=0.0,
            coef=point,
            by_degree=none,
            **own,
        )

    @property
    def law(self) -> Law:
        return self.basis.law

    @property
    def coef_sd(self) -> Floats:
        return np.where(self.tangled, np.inf, super().coef_sd)

    @np.errstate(all="ignore")
    def alone(self, x: Any) -> tuple[Floats, Floats]:
        """Each fit at the end of a profile is plausible, so the band reaches at least so far."""
        values = self.law.at(x[0], np.vstack([self.coef, self.edges]))[0]
        mean, apart = np.where(np.isinf(values[0]), np.nan, values[0]), (values - values[0]) ** 2
        farthest = np.where(np.isfinite(apart), apart, 0).max(axis=0)
        return mean, np.fmax(
            super().alone(x)[1], farthest / student.critical_value(LEVEL, self.dof) ** 2
        ) + 0 * mean

    def profiled(self, rows: Batch, level: float = LEVEL) -> Self:
        if np.isnan(self.variance):
            return self
        x, y, weights, reach = (
            rows.x[0],
            rows.y,
            roots(rows),
            student.critical_value(level, self.dof),
        )
        if len(x) > (most := 2 * SEARCH_ROWS):  # a few rows on the curve itself stand for all
            some = spread_rows(x, most)
            weights = weights[some] * np.sqrt(weights @ weights / (weights[some] @ weights[some]))
            y = self.alone([x := x[some]])[0]
        squares = squares_of(self.law, x, y, weights)
        squares = replace(squares, linear=squares.linear & np.isinf(self.law.ends).all(axis=0))
        rise = reach**2 * self.variance * float(squares.roots[0] / weights[0]) ** 2
        guesses = reach * self.coef_sd
        if rise < 1e-20:  # so close a fit is linear, and rounding would hide the rise
            ends = np.clip([self.coef - guesses, self.coef + guesses], *self.law.ends)
            return replace(self, interval=ends)
        interval, edges = profile(squares, self.coef, guesses, rise)
        return replace(self, interval=interval, edges=edges)

    @np.errstate(all="ignore")
    def doubts(self, low: float, high: float) -> list[str]:
        """`low` and `high` are the ends of x."""
        sizes, far = np.abs(self.coef[self.coef != 0]), min(abs(low), abs(high)) / (high - low)
        # A float ends at 1e308, and the search cannot count a wave's periods back to a far origin.
        if far > 10 and (
            np.any(np.abs(np.log10(sizes)) > 280) or (self.law.is_periodic and far > 1e3)
        ):
            return [
                "The values of x are so far from 0, beside their range, that the coefficients "
                f"lose their digits, and this may not be its best fit. Subtract {low:.6g} from x."
            ]
        names, found, ends = np.array(self.law.names), [], self.law.ends
        guesses = student.critical_value(LEVEL, self.dof) * self.coef_sd
        if self.tangled.any():
            some = names[self.tangled].tolist()
            what = f"tell {listed(some, 30)} apart" if some[1:] else f"tell {some[0]!r} at all"
            found.append(
                f"The data cannot {what}: other values fit just as well, so the errors are "
                "infinite. The curve itself is sound. Simplify the law, or fix one with `bounds`."
            )
        held = (
            self.law.free & ~self.tangled & (np.abs(ends - self.coef).min(axis=0) < 1e-6 * guesses)
        )
        if held.any():
            found.append(
                f"The fit is held at the bound of {listed(names[held].tolist())}, so the errors "
                "are only a guide. Use `coef_interval`, or widen the bound."
            )
        loose = np.abs(self.interval - self.coef).max(axis=0) > _LOPSIDED * guesses
        for j in np.flatnonzero(loose & ~self.tangled)[:1]:
            found.append(
                f"The data do not pin down {listed(names[loose & ~self.tangled].tolist())}: the "
                f"{LEVEL:.0%} interval of {self.law.names[j]!r} runs from "
                f"{self.interval[0, j]:.4g} to {self.interval[1, j]:.4g}. Use `coef_interval`, and "
                "not the standard errors. Measure over a wider range, or fix one with `bounds`."
            )
        return found
