"""A scan in words and pictures."""

from typing import Any

import numpy as np

from unbend.arrays import Ints
from unbend.dependence.correlation import SIGNIFICANCE
from unbend.dependence.crosstab import SurveyedColumns
from unbend.dependence.scan import PairwiseDependence, discoveries, missed_by_pearson
from unbend.display.page import Estimates, Heat, Page, Panel, Section, Table
from unbend.errors import counted, listed
from unbend.summaries.crosstab import commonest, pvalue_text, rare_levels, trend_panel

_MOST_MAPPED, _MOST_BARS = 40, 16  # columns whose names can still be read
_NAMED, _DRAWN = 3, 5  # pairs in a sentence, and pictures that fill the rows beside the map
_GUIDE = (
    f"The pictures show only the pairs with a qvalue of {SIGNIFICANCE:g} or less. A line through "
    "the dots is the trend: the average height at each place across. Dependence is not cause."
)
_TERMS = (
    "rho_adjusted is the strength of a link of any shape, less what chance adds: 0 for independent "
    "columns, and 1 where one, rescaled, matches the other. pearson is the usual correlation, "
    "which sees only straight lines. qvalue is the share of flukes to expect among the pairs that "
    "are at least as clear."
)


def curved(pairs: dict[str, Any]) -> Ints:
    """Return the pairs of numbers that are clearly not straight, the most curved first.

    rho_adjusted² - pearson² is the share of the variance that a straight line leaves to a curve.
    The gap must pass twice the standard error of Pearson's correlation, and be big enough to see.
    """
    strength, straight = pairs["rho_adjusted"], np.abs(pairs["pearson"])
    error = (1 - straight**2) / np.sqrt(pairs["n_rows"].clip(1))
    is_clear = discoveries(pairs) & (strength - straight > np.maximum(2 * error, 0.03))
    found = np.flatnonzero(is_clear | missed_by_pearson(pairs))
    return found[np.argsort((straight**2 - strength**2)[found], kind="stable")]


def pictured(pairs: dict[str, Any]) -> list[int]:
    """Return the pairs to draw: the most curved, which the page names, and then the strongest."""
    chosen = [*curved(pairs)[:_NAMED], *np.flatnonzero(discoveries(pairs))[:_DRAWN]]
    return [*dict.fromkeys(map(int, chosen))][:_DRAWN]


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
        [*_findings(scan.pairs), _TERMS],
        scan.warnings,
        [Section("The pairs", [_GUIDE], [_table(scan)], lambda: _panels(scan))],
        handling + [f"{name} {fault}: left out." for name, fault in scan.skipped.items()],
    )


def _findings(pairs: dict[str, Any]) -> list[str]:
    real = np.flatnonzero(discoveries(pairs))
    tested = counted(np.isfinite(pairs["pvalue"]).sum(), "pair")
    if not len(real) and (pairs["qvalue"] <= SIGNIFICANCE).any():
        return [
            f"Of {tested}, none is established. Some are unlikely to be flukes, but rest on too "
            "few rows, or too rare levels, to tell the strength."
        ]
    if not len(real):
        return [f"Of {tested}, none shows more dependence than chance would give."]

    def named(k: int) -> str:
        return f"{pairs['x'][k]} with {pairs['y'][k]} ({pairs['rho_adjusted'][k]:.2f}"

    def compared(some: Ints) -> str:
        each = (f"{named(k)}, Pearson {pairs['pearson'][k]:.2f})" for k in some[:_NAMED])
        return "; ".join(each) + (
            f"; and {len(some) - _NAMED:,} more" if some[_NAMED:].size else ""
        )

    findings = [f"Strongest, from 0 to 1: {'; '.join(f'{named(k)})' for k in real[:_NAMED])}."]
    if len(bent := curved(pairs)):
        findings.append(f"Most curved, so that a straight line understates them: {compared(bent)}.")
    elif np.isfinite(pairs["pearson"][real]).any():
        findings.append("No pair of numbers is clearly curved.")
    if len(missed := np.flatnonzero(missed_by_pearson(pairs))):
        findings.append(f"Pearson's correlation misses much of {compared(missed)}.")
    findings.append(
        f"Of {tested}, {len(real):,} {'shows' if len(real) == 1 else 'show'} dependence. Up to "
        f"{SIGNIFICANCE:.0%} of such finds are expected to be flukes."
    )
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
        first = Panel(
            f"Strength with {scan.target}", "strength (rho_adjusted)", "", [bars], wide=True
        )
    return [first] + [trend_panel(table, dots, scan.target is None) for table, dots in scan.plotted]


def _heat(scan: PairwiseDependence, strength: Any) -> Heat:
    """Map the most dependent columns, with those that go together side by side."""
    from scipy.cluster.hierarchy import leaves_list, linkage

    matrix = scan.arranged(strength, 1)
    filled = np.nan_to_num(matrix)
    kept = commonest(np.sort(filled, axis=1)[:, -2], _MOST_MAPPED)
    distances = 1 - filled[np.ix_(kept, kept)][np.triu_indices(len(kept), 1)]
    kept = kept[leaves_list(linkage(distances, "average", optimal_ordering=True))]
    names = [scan.columns[k] for k in kept]
    return Heat(matrix[np.ix_(kept, kept)], names, names, "strength (rho_adjusted)", (0.0, 1.0))
