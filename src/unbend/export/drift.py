"""A drift's forecast from its latest state, as formulas.

Over a gap g, the state's three parts keep the shares k(g), which are sums of exponentials. The
forecast adds k times each series' state, so k serves as three more columns of the groups' Z.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unbend.arrays import Encoded, Floats, Ints
from unbend.bases.building import clip, exp, total
from unbend.bases.expression import Node, node
from unbend.driver.penalised.mixed import MixedPredictor
from unbend.export.variance import Tied
from unbend.moments.kalman import States
from unbend.tables.symbols import Symbols
from unbend.terms.drift import DriftTerm


@dataclass(frozen=True)
class Ahead:
    """It holds for times at or after each series' latest."""

    eta: MixedPredictor
    term: DriftTerm
    latest: States

    @classmethod
    def of(cls, eta: object) -> "Ahead | None":
        if not (isinstance(eta, MixedPredictor) and eta.design.drift and eta.state):
            return None
        n_series = eta.design.groups.n_groups if eta.design.groups else 1
        every = np.arange(eta.state.latest.levels.shape[2])
        return cls(eta, eta.design.drift, eta.state.carried(every, n_series).latest)

    def kept(self, x: Symbols) -> list[Node]:
        """Return k. A series that has no state keeps nothing."""
        process, has_state = self.term.process, np.isfinite(self.latest.time)
        since = self._of_series(x, "latest time", np.where(has_state, self.latest.time, 0))
        gap, known = clip(x[self.term.columns[0]].value - since, 0), 1.0 * has_state
        fast, slow, slope = (
            self._of_series(x, "has a state", known) * exp(-rate * gap)
            for rate in (process.fast_rate, process.slow_rate, process.slope_rate)
        )
        if not process.slope:
            return [fast, slow, node(0)]
        return [fast, slow, (slow - slope) / (process.slope_rate - process.slow_rate)]

    def level(self, x: Symbols, kept: list[Node]) -> Node:
        means = self._loadings[0][:, -3:].T
        return total(
            k * self._of_series(x, "drift", mean) for k, mean in zip(kept, means, strict=True)
        )

    def widened(self, x: Symbols, kept: list[Node], between: Node) -> tuple[Node, Node]:
        """Return the `between` and the `noise` of a forecast, as `MixedPredictor.forecast` does."""
        removed = total(
            kept[j] * kept[k] * self._of_series(x, "known", self.latest.removed[:, j, k])
            for j, k in np.ndindex(3, 3)
        )
        drift = self.term
        noise = clip(drift.process.variance - removed, drift.process.white)
        if drift.latent:
            return between + clip(drift.widening * noise, high=drift.latent), node(1)
        return between, noise + (drift.widening - 1) * clip(noise - 1, 0)

    def tied(self, x: Encoded) -> Tied:
        """Return the errors of the groups' effects and of the state, for some rows to come."""
        eta, (series, time) = self.eta, self.term.of_rows(x)
        _, rows, inner = self._loadings
        kept = self.term.process.carries(time - self.latest.time[series])[:, :2].sum(axis=1)
        z = np.hstack([eta.design.groups.within(x), kept]) if eta.design.groups else kept
        within = rows @ eta.uncentred_covariance @ rows.mT + eta.unit * inner @ inner.mT
        return Tied(
            self.term.series, series.astype(float), z, within, lambda k: rows @ eta.moved(k)
        )

    @cached_property
    def _loadings(self) -> tuple[Floats, Floats, Floats]:
        """For each series and each column of Z and k: what `MixedPredictor.of_tile` gives."""
        levels, size = self.latest.levels, len(self.eta.coefficients)
        of_z = np.eye(levels.shape[2])[size + 1 :]
        tiles = np.hstack([np.broadcast_to(of_z, (len(levels), *of_z.shape)), -levels])
        series: Ints = np.arange(len(tiles)).repeat(tiles.shape[1])
        mean, rows, inner = self.eta.of_tile(series, np.vstack([*tiles]))
        shape = tiles.shape[:2]
        return mean.reshape(shape), rows.reshape(*shape, size), inner.reshape(*shape, len(of_z))

    def _of_series(self, x: Symbols, name: str, values: Floats) -> Node:
        return x.by_level(self.term.series, name, values)
