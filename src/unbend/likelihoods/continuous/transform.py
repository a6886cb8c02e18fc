"""Choose θ: a flexible rising spline, unless a simple power is as good."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from unbend.arrays import Floats
from unbend.bases.quantiles import distinct, quantiles
from unbend.bases.response import POWERS, Polyline, Power, Response
from unbend.bases.spline import Spline
from unbend.driver.penalised.regression import ROUGH
from unbend.driver.penalised.sums import centred, gram
from unbend.errors import InputError
from unbend.frames.rows import Rows
from unbend.moments import strips
from unbend.solve import evidence
from unbend.solve.closest import closest
from unbend.solve.rising import RisingBasis
from unbend.tables.variable import Variable
from unbend.terms.design import Design

_INTERVALS = 8  # at most, and with 25 rows for each: θ's knots have no prior to hold them
_BINS = 1024  # of y, for the Jacobian
_NODES = 4097  # of the look-up, which is then within about a millionth of the spline
_IDENTITY_BONUS = 2.0  # in log evidence: a narrow range of y cannot tell the powers apart


@dataclass(frozen=True)
class RisingSpline(Polyline):
    """θ(y) = Σ cₖBₖ(y) + a log(y / the first knot), with the look-up that it is computed by."""

    knots: Floats
    coefficients: Floats
    log: float

    @classmethod
    def of(cls, knots: Floats, coefficients: Floats, log: float) -> Self:
        low, high, y = knots[0], knots[-1], np.linspace(knots[:-1], knots[1:], 1000).ravel()
        y = np.unique(np.r_[y, np.geomspace(low, high, 8000) if log else []].clip(low, high))
        z = strips.linear_form([strips.SplineStrips(Spline(knots), y)], coefficients)
        z = np.maximum.accumulate(z + log * np.log(y / low) if log else z)
        nodes = np.interp(np.linspace(z[0], z[-1], _NODES), z, y)
        return cls(nodes, z[0], z[-1], knots, coefficients, log)


def named(name: str, target: Variable) -> Response:
    """Return the θ that the user asked for by name."""
    if name == "log" and target.low <= 0:
        raise InputError(
            f"The log response needs a positive target, and {target.name!r} goes down to "
            f"{target.low:g}. Use response='auto'."
        )
    log = name == "log"
    return Response(Power(POWERS[name]), name, positive=log, censored=not log and target.low >= 0)


class Candidates(RisingBasis):
    """The rising functions that θ may mix: the simple powers, and then the smooth steps."""

    def __init__(self, target: Variable, rows: Rows) -> None:
        values, mass = distinct(rows.y, rows.weights)
        intervals = int(np.clip(mass.sum() / 25, 1, _INTERVALS))
        super().__init__(values, mass, intervals, _BINS, strips.matrix)
        self.target, self.rows = target, rows
        self.simple = ["identity", "log", "sqrt", "reciprocal"] if target.low > 0 else ["identity"]
        n_simple, n_steps = len(self.simple), self.spline.n_splines - 1
        self.flexible = np.r_[: min(2, n_simple), n_simple : n_simple + n_steps]

    def at(self, y: Floats) -> Floats:
        columns = []
        for name in self.simple:
            low, high = Power(POWERS[name]).forward(self.values[[0, -1]])
            columns.append((Power(POWERS[name]).forward(y) - low) / (high - low or 1))
        return np.column_stack([*columns, super().at(y)])

    def choose(
        self, design: Design, weights: Floats | None, start: Floats | None
    ) -> tuple[Response, Floats]:
        """Return the best θ for this design, and the blocks' precisions that go with it."""
        data = centred(gram(design, self.rows, self.at(self.rows.y), weights), design)
        unit, dof = np.eye(len(data.yy)), data.count - 1

        def log_likelihood(mix: Floats, misfit: Any) -> float:
            return float(dof * (self.log_jacobian(mix) - np.log(misfit) / 2))

        flexible = data.along(unit[:, self.flexible])
        free = evidence.tune(flexible, design.blocks, self.likeliest(self.flexible), start, ROUGH)
        mix = unit[:, self.flexible] @ free.mix
        best = log_likelihood(mix, free.mix @ free.ridge.misfit @ free.mix) + free.ridge.log_occam
        # On a simple truth, each free weight gains half a unit by chance; charge it 1.25.
        best -= 1.25 * len(self.flexible)
        power, precision = None, free.precision

        simple = data.along(unit[:, : len(self.simple)])
        misfits = np.diag(evidence.at(simple, design.blocks, free.precision).ridge.misfit)
        bonus = _IDENTITY_BONUS * unit[0]
        rough = np.array([log_likelihood(unit[k], q) + bonus[k] for k, q in enumerate(misfits)])
        # A trend is forecast past every value seen, where only a power is known. And a free θ, or
        # the reciprocal, would bend to straighten the trend.
        if design.has_trend and self.target.low > 0:
            best = rough[-1] = -np.inf
        for k in np.argsort(-rough)[:2]:
            if rough[k] + free.ridge.log_occam < best - 20:  # more than tuning would gain
                break
            alone = data.along(unit[:, [k]])
            tuned = evidence.tune(alone, design.blocks, start=free.precision, tolerance=ROUGH)
            score = log_likelihood(unit[k], tuned.ridge.misfit[0, 0]) + tuned.ridge.log_occam
            if score + bonus[k] > best:
                best, power, precision = score + bonus[k], self.simple[k], tuned.precision
        return self.power(power) if power else self._spline(mix), precision

    def power(self, name: str) -> Response:
        low, high = self.target.low, self.target.high
        if name == "log" or low <= 0:
            return named(name, self.target)
        core = Power(POWERS[name])
        # Well below the data a log takes over, and -1/y must not flatten out above them.
        ends = low / 10, 2 * high if name == "reciprocal" else np.inf
        under, over = core.slope(np.array(ends))
        return Response(core, name, ends, (under, over or 1.0), positive=True)

    def _spline(self, mix: Floats) -> Response:
        """Return the θ of this mix of the candidates, scaled to mean 0 and variance 1."""
        positive, censored = self.target.low > 0, self.target.low == 0
        low, high = self.values[[0, -1]]
        mean = np.average(theta := self.at(self.values) @ mix, weights=self.mass)
        sd = np.sqrt(np.average((theta - mean) ** 2, weights=self.mass))
        line = self.spline.line()[:, 0] + 0.5
        rising = mix[0] * line + self.spline.steps() @ mix[len(self.simple) :]
        log = mix[1] / (np.log(high / low) or np.inf) if positive else 0.0
        core = RisingSpline.of(self.spline.knots, (rising - mean) / sd, log / sd)
        # Beyond the data θ goes on as it rose over its last few rows: its very end is too noisy.
        ends, inside = np.array([low, high]), np.interp([0.9, 0.1], [0, 1], [core.high, core.low])
        under, over = (core.forward(ends) - inside) / (ends - core.inverse(inside))
        if positive:
            under = (core.low - inside[0]) / np.log(low / core.inverse(inside)[0]) / low
        response = Response(core, None, (low, high), (under, over), positive, censored)
        marks = quantiles(self.values, self.mass)
        return replace(response, closest=closest(marks, response(marks)))
