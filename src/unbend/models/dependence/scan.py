"""What `scan` returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from unbend.arrays import Floats
from unbend.display.page import Estimates, Heat, Page, Panel, Section, Table
from unbend.errors import counted
from unbend.models.dependence.crosstab import Crosstab
from unbend.models.dependence.pictures import chance, commonest, raw_panel
from unbend.models.result import Result

RATE = 0.05  # of false discoveries, for what the summary calls a finding
_MOST_MAPPED = 40
_GUIDE = (
    "Strength is rho_adjusted: 0 for independent columns, and 1 where a function of one is a "
    "function of the other. The pictures show only the pairs with a q-value of 0.05 or less, of "
    "which about one in twenty may be chance. Dependence is not cause."
)


@dataclass(repr=False, eq=False)
class Scan(Result):
    """The dependence between many pairs of columns.

    Attributes:
        columns: The usable columns, without the target.
        target: Its name, or None.
        pairs: A dict of columns, strongest pair first: x, y, rho, rho_adjusted, pearson (NaN for
            levels), pvalue, qvalue (the false discovery rate) and n_rows.
        skipped: Why each other column could not be used.
    """

    columns: list[str]
    target: str | None
    pairs: dict[str, Any]
    skipped: dict[str, str]
    n_rows: int
    n_dropped: int
    warnings: list[str]
    remarks: list[str]
    _shown: list[tuple[Crosstab, Floats]]

    @cached_property
    def matrix(self) -> Floats:
        """rho_adjusted, as `columns` by `columns`; with a target, one row."""
        return self._arranged(self.pairs["rho_adjusted"], 1.0)

    @cached_property
    def pvalues(self) -> Floats:
        """Laid out as `matrix` is."""
        return self._arranged(self.pairs["pvalue"], 0.0)

    @property
    def pearson_misses(self) -> list[tuple[str, str]]:
        """The pairs found where |Pearson| falls short by half their strength, or by 0.25."""
        return list(zip(self.pairs["x"][self._missed], self.pairs["y"][self._missed], strict=True))

    @property
    def _real(self) -> Any:
        return (self.pairs["qvalue"] <= RATE) & (self.pairs["rho_adjusted"] > 0)

    @property
    def _missed(self) -> Any:
        strength, pearson = self.pairs["rho_adjusted"], np.abs(self.pairs["pearson"])
        return self._real & (strength - pearson > np.clip(strength / 2, 0.1, 0.25))

    def _arranged(self, values: Floats, diagonal: float) -> Floats:
        place = {name: k for k, name in enumerate(self.columns)}
        i = [place[name] for name in self.pairs["x"]]
        if self.target is not None:
            return values[None, np.argsort(i)]
        j, matrix = [place[name] for name in self.pairs["y"]], diagonal * np.eye(len(place))
        matrix[i, j] = matrix[j, i] = values
        return matrix

    def _facts(self) -> dict[str, Any]:
        names = "columns", "target", "matrix", "pvalues", "pairs", "pearson_misses", "skipped"
        return {name: getattr(self, name) for name in names}

    def page(self) -> Page:
        handling = [f"{counted(self.n_rows, 'row')} took part, less each pair's missing values."]
        if self.n_dropped:
            handling.append(f"{counted(self.n_dropped, 'row')} with no target or weight did not.")
        handling.append("Numbers and dates were read by rank, so their units do not matter.")
        return Page(
            "What depends on what" if self.target is None else f"What {self.target} depends on",
            f"{counted(self.n_rows, 'row')}, {counted(len(self.columns), 'column')}",
            self._findings(),
            self.warnings,
            [Section("The pairs", [_GUIDE], [self._table()], self._panels)],
            handling + [f"{name} {fault}: left out." for name, fault in self.skipped.items()],
        )

    def _findings(self) -> list[str]:
        pairs, real = self.pairs, np.flatnonzero(self._real)
        tested = counted(np.isfinite(pairs["pvalue"]).sum(), "pair")
        if not len(real) and (pairs["qvalue"] <= RATE).any():
            return [
                f"Of {tested}, none is established. Some have a small q-value, but on too few "
                "rows, or too rare levels, to tell the strength."
            ]
        if not len(real):
            return [f"Of {tested}, none shows more dependence than chance would give."]

        def named(k: int) -> str:
            return f"{pairs['x'][k]} with {pairs['y'][k]} ({pairs['rho_adjusted'][k]:.2f}"

        found = [
            f"Of {tested}, {len(real):,} {'shows' if len(real) == 1 else 'show'} dependence, at a "
            f"false discovery rate of {RATE:.0%}.",
            f"Strongest: {'; '.join(f'{named(k)})' for k in real[:3])}.",
        ]
        if len(missed := np.flatnonzero(self._missed)):
            some = "; ".join(f"{named(k)}, Pearson {pairs['pearson'][k]:.2f})" for k in missed[:3])
            more = f"; and {len(missed) - 3:,} more" * (len(missed) > 3)
            found.append(f"Pearson's correlation misses {some}{more}.")
        return found

    def _table(self) -> Table:
        real, missed, pairs = self._real, self._missed, self.pairs
        shown = real | (np.cumsum(~real) <= (10 if self.target is None else 40) - real.sum())
        rows = [
            [
                pairs["x"][k],
                pairs["y"][k],
                *(
                    "" if np.isnan(pairs[key][k]) else f"{pairs[key][k]:.2f}"
                    for key in ("rho_adjusted", "pearson")
                ),
                "" if np.isnan(pairs["qvalue"][k]) else chance(pairs["qvalue"][k]),
                "Pearson misses it" if missed[k] else "" if real[k] else "not established",
            ]
            for k in np.flatnonzero(shown)
        ]
        return Table(["x", "y", "rho_adjusted", "pearson", "qvalue", ""], rows, numeric=(2, 3, 4))

    def _panels(self) -> list[Panel]:
        strength = self.pairs["rho_adjusted"] * self._real
        if self.target is None:
            first = Panel("Strength", "", "", [self._heat(self._arranged(strength, 1))], wide=True)
        else:
            bars = Estimates(self.pairs["x"][:16], np.nan_to_num(strength[:16]))
            first = Panel(f"Strength with {self.target}", "rho_adjusted", "", [bars], wide=True)
        return [first] + [
            raw_panel(f"{table.x.name} and {table.y.name}", table, dots)
            for table, dots in self._shown
        ]

    def _heat(self, matrix: Floats) -> Heat:
        """The most dependent columns, with those that go together side by side."""
        from scipy.cluster.hierarchy import leaves_list, linkage

        known = np.nan_to_num(matrix)
        kept = commonest(np.sort(known, axis=1)[:, -2], _MOST_MAPPED)
        distances = 1 - known[np.ix_(kept, kept)][np.triu_indices(len(kept), 1)]
        kept = kept[leaves_list(linkage(distances, "average", optimal_ordering=True))]
        names = [self.columns[k] for k in kept]
        return Heat(matrix[np.ix_(kept, kept)], names, names, "rho_adjusted", (0.0, 1.0))
