"""From a table of counts to its modes, its test and its strength. A pair and a scan share this."""

from dataclasses import dataclass, field

from unbend.arrays import Floats
from unbend.models.dependence.crosstab import Crosstab
from unbend.solve import spectrum
from unbend.solve.independence import DRAWS, Profile, Verdict, verdict
from unbend.solve.sides import Scale, Side, smoothed
from unbend.solve.spectrum import Modes
from unbend.solve.strength import Strength

_MOST_REMEMBERED = 4096


@dataclass
class Gauge:
    """Measures tables. It remembers their sides, which a scan meets again and again."""

    seed: int
    _profiles: dict[tuple[Scale, bytes], Profile] = field(default_factory=dict)

    def top_mode(self, table: Crosstab) -> Modes:
        x, y = self._both(table)
        return spectrum.decompose(
            table.counts, *smoothed(table.counts, x.side, y.side), 1, self.seed
        )

    def judge(
        self, table: Crosstab, top: Modes, draws: int = DRAWS, level: float = 1.0
    ) -> tuple[Verdict, Strength | None]:
        """The test of the whole table, and the strength among its levels that are not rare.

        The strength is left out unless the test rejects at `level`.
        """
        whole, common = self._test(table, draws), table.without_rare()
        if not common.varies or whole.pvalue > level:
            return whole, None
        pvalue = whole.pvalue
        if common is not table:
            top, rest = self.top_mode(common), self._test(common, draws).pvalue
            pvalue = max(pvalue, rest)
            # Random tables cannot show a very small p. The common levels can, at half the level.
            if whole.at_floor and 2 * rest < whole.pvalue:
                whole = Verdict(2 * rest)
        return whole, Strength.of(common.counts, common.margins, top, pvalue)

    def _test(self, table: Crosstab, draws: int) -> Verdict:
        return verdict(table.counts, *self._both(table), self.seed, draws)

    def _both(self, table: Crosstab) -> tuple[Profile, Profile]:
        rows, columns = table.margins
        return self._profile(rows, table.x.scale), self._profile(columns, table.y.scale)

    def _profile(self, counts: Floats, scale: Scale) -> Profile:
        key = scale, counts.tobytes()
        if key not in self._profiles:
            if len(self._profiles) > _MOST_REMEMBERED:
                self._profiles.clear()
            self._profiles[key] = Profile.of(Side.of(counts, scale))
        return self._profiles[key]
