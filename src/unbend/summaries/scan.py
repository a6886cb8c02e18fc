"""A scan in words and pictures."""

from typing import Any

import numpy as np

from unbend.dependence.correlation import SIGNIFICANCE
from unbend.dependence.crosstab import SurveyedColumns
from unbend.dependence.scan import PairwiseDependence, discoveries, missed_by_pearson
from unbend.display.page import Estimates, Heat, Page, Panel, Section, Table
from unbend.errors import counted, listed
from unbend.summaries.crosstab import commonest, pvalue_text, rare_levels, raw_panel

_MOST_MAPPED, _MOST_BARS = 40, 16  # columns whose names can still be read
_GUIDE = (
    "Strength is rho_adjusted: 0 for independent columns, and 1 where a function of one is a "
    "function of the other. The pictures show only the pairs with a q-value of 0.05 or less, of "
    "which about one in twenty may be chance. Dependence is not cause."
)


def cautions(columns: SurveyedColumns, pairs: dict[str, Any]) -> list[str]:
    notes = []
    if len(untested := np.flatnonzero(np.isnan(pairs["rho"]))):
        names = listed(f"{pairs['x'][k]} with {pairs['y'][k]}" for k in untested)
        notes.append(
            f"In {counted(len(untested), 'pair')}, too few rows have both values, or one column is "
            f"constant there, so the result is NaN: {names}."
        )
    for name, axis in columns.axes.items():
        if axis.scale == "levels" and (levels := columns.survey.tallies[name].levels):
            notes += rare_levels(axis, np.array([levels[k] for k in axis.variable.labels]))
    return notes


def page(scan: PairwiseDependence) -> Page:
    handling = [f"{counted(scan.n_rows, 'row')} took part, less each pair's missing values."]
    if scan.n_dropped:
        handling.append(f"{counted(scan.n_dropped, 'row')} with no target or weight did not.")
    handling.append("Numbers and dates were read by rank, so their units do not matter.")
    return Page(
        "What depends on what" if scan.target is None else f"What {scan.target} depends on",
        f"{counted(scan.n_rows, 'row')}, {counted(len(scan.columns), 'column')}",
        _findings(scan.pairs),
        scan.warnings,
        [Section("The pairs", [_GUIDE], [_table(scan)], lambda: _panels(scan))],
        handling + [f"{name} {fault}: left out." for name, fault in scan.skipped.items()],
    )


def _findings(pairs: dict[str, Any]) -> list[str]:
    real = np.flatnonzero(discoveries(pairs))
    tested = counted(np.isfinite(pairs["pvalue"]).sum(), "pair")
    if not len(real) and (pairs["qvalue"] <= SIGNIFICANCE).any():
        return [
            f"Of {tested}, none is established. Some have a small q-value, but on too few "
            "rows, or too rare levels, to tell the strength."
        ]
    if not len(real):
        return [f"Of {tested}, none shows more dependence than chance would give."]

    def named(k: int) -> str:
        return f"{pairs['x'][k]} with {pairs['y'][k]} ({pairs['rho_adjusted'][k]:.2f}"

    findings = [
        f"Of {tested}, {len(real):,} {'shows' if len(real) == 1 else 'show'} dependence, at a "
        f"false discovery rate of {SIGNIFICANCE:.0%}.",
        f"Strongest: {'; '.join(f'{named(k)})' for k in real[:3])}.",
    ]
    if len(missed := np.flatnonzero(missed_by_pearson(pairs))):
        examples = "; ".join(f"{named(k)}, Pearson {pairs['pearson'][k]:.2f})" for k in missed[:3])
        more = f"; and {len(missed) - 3:,} more" if len(missed) > 3 else ""
        findings.append(f"Pearson's correlation misses {examples}{more}.")
    return findings


def _table(scan: PairwiseDependence) -> Table:
    pairs, real, missed = scan.pairs, discoveries(scan.pairs), missed_by_pearson(scan.pairs)
    # Other pairs fill a table out to 10 lines; with a target, each column has one, up to a page.
    shown = real | (np.cumsum(~real) <= (10 if scan.target is None else 40) - real.sum())
    rows = [
        [
            pairs["x"][k],
            pairs["y"][k],
            *(f"{pairs[key][k]:.2f}".replace("nan", "") for key in ("rho_adjusted", "pearson")),
            pvalue_text(pairs["qvalue"][k]).replace("nan", ""),
            "Pearson misses it" if missed[k] else "" if real[k] else "not established",
        ]
        for k in np.flatnonzero(shown)
    ]
    return Table(["x", "y", "rho_adjusted", "pearson", "qvalue", ""], rows, numeric=(2, 3, 4))


def _panels(scan: PairwiseDependence) -> list[Panel]:
    strength = scan.pairs["rho_adjusted"] * discoveries(scan.pairs)
    if scan.target is None:
        first = Panel("Strength", "", "", [_heat(scan, strength)], wide=True)
    else:
        bars = Estimates(scan.pairs["x"][:_MOST_BARS], np.nan_to_num(strength[:_MOST_BARS]))
        first = Panel(f"Strength with {scan.target}", "rho_adjusted", "", [bars], wide=True)
    return [first] + [raw_panel(f"{t.x.name} and {t.y.name}", t, dots) for t, dots in scan.plotted]


def _heat(scan: PairwiseDependence, strength: Any) -> Heat:
    """Map the most dependent columns, with those that go together side by side."""
    from scipy.cluster.hierarchy import leaves_list, linkage

    matrix = scan.arranged(strength, 1)
    filled = np.nan_to_num(matrix)
    kept = commonest(np.sort(filled, axis=1)[:, -2], _MOST_MAPPED)
    distances = 1 - filled[np.ix_(kept, kept)][np.triu_indices(len(kept), 1)]
    kept = kept[leaves_list(linkage(distances, "average", optimal_ordering=True))]
    names = [scan.columns[k] for k in kept]
    return Heat(matrix[np.ix_(kept, kept)], names, names, "rho_adjusted", (0.0, 1.0))
