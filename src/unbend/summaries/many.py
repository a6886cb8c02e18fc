"""Many curves in words and tables."""

from collections.abc import Collection, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from unbend.answers.quantities import NO_EFFECT, Measured
from unbend.arrays import Ints
from unbend.display.page import Page, Section, Table, figures
from unbend.driver.predictor import MEAN
from unbend.errors import counted, listed
from unbend.fitting.many.predictor import ManyPredictor
from unbend.fitting.many.state import Many
from unbend.likelihoods.gaussian import Gaussian
from unbend.summaries import equations, many_pictures
from unbend.summaries.landmarks import HALFWAY
from unbend.summaries.numbers import cells, percent, with_interval

_DOUBTED = 0.05  # the p-value under which the data do not bear out what is shared
_MOST_CELLS = 24_000  # in the table, which keeps a report under 5 MB
_MOST_LISTED, _LONGEST_TEXT = 2000, 160
_FEW = f"Each band holds its curve with probability {percent()}."
_SUBJECTS = (
    "The inner band holds the typical curve, and the outer one a new subject's reading, each with "
    f"probability {percent()}. Each dashed line is one subject."
)
_MANY = (
    "In the table, the doubtful curves come first. Click a heading to sort by it. Each number is "
    "rounded to its error; `table`, or --out, gives the interval of every one."
)
_INTERVAL = f"{percent()} interval"


def page(
    eta: ManyPredictor, table: Mapping[str, Any], typical: Measured | None, warnings: list[str]
) -> Page:
    fit = eta.posterior.fit
    by, groups, features = fit.request.by, fit.request.groups, fit.features
    title = f"{features.target} against {' and '.join(features.names)}"
    title += f", by {by.name}" if by else ""
    curves = counted(len(table["note"]), "curve") if by else counted(fit.n_curves, "subject")
    order, many = _doubtful_first(table), len(table["note"]) > many_pictures.OVERLAID
    order = order if many else np.sort(order)
    names = _key_first(fit, table)
    if many:
        sketches = partial(many_pictures.sketches, eta, order)
        listing = [_listing(table, names, order, sketches, typical is None)]
    else:
        listing = [*_comparisons(table, names, fit.request.shared, typical is None)]
    sections = [
        Section(
            "The curves",
            [_MANY if many else _FEW],
            listing,
            partial(many_pictures.panels, eta, table),
        )
    ]
    if typical:
        first = Section(
            "The typical curve", [_SUBJECTS], [_typical(fit, typical)], sections[0].panels
        )
        sections = [first, Section("Each subject", [_MANY] if many else [], listing)]
    if len(order) < len(table["note"]):
        left = f"Only {len(order):,} curves are listed here. `table`, or --out, gives them all."
        sections[-1] = Section(
            sections[-1].title, [*sections[-1].guide, left], listing, sections[-1].panels
        )
    findings = [
        *(_extremes(table, names[0]) if by else ()),
        equations.of_law(fit.law, features, fit.family),
        *equations.meanings(fit.law, features.names[0]),
        *_outcomes(table),
        *_sharing(fit),
    ]
    if typical:
        numbers = (with_interval(*ends) for ends in np.array(typical[:3])[:, :, 0].T)
        values = map(" = ".join, zip(fit.law.names, numbers, strict=True))
        findings.insert(1, f"The typical subject has {', '.join(values)}.")
    findings += [*_variation(fit)] if groups else []
    n_rows = counted(len(fit.rows) + len(fit.outlying_curves), "row")
    return Page(
        title,
        f"{curves}, {n_rows}",
        [*findings, *_noise(eta)],
        warnings,
        sections,
        [*_handling(fit)],
    )


def cautions(fit: Many) -> Iterator[str]:
    if (test := fit.parallelism) and test.pvalue < _DOUBTED / 50:
        yield (
            f"The curves clearly differ in {listed(fit.request.shared)} (p = {test.pvalue:.2g}), "
            "which you asked them to share. Comparisons that rest on that are in doubt. Share less."
        )
    if fit.request.by and (count := fit.n_curves - len(fit.fitted)):
        labels = np.array(fit.request.by.labels, object)[np.isnan(fit.points).any(axis=0)]
        yield f"{counted(count, 'curve')} could not be fitted: {listed(labels)}. See the notes."


def group_sd(fit: Many) -> dict[str, float]:
    assert fit.population
    space = fit.coordinates
    sds = np.sqrt(np.diag(fit.population.covariance)) * np.where(space.logged, 1, space.units)
    return dict.fromkeys(fit.law.names, 0.0) | dict(zip(space.names, sds.tolist(), strict=True))


def noise_sd(eta: ManyPredictor) -> float:
    fit = eta.posterior.fit
    if isinstance(fit.family, Gaussian):
        return float(np.sqrt(eta.dispersion) * fit.family.sigma)
    means = eta.mean(fit.rows.thinned(4096).x)
    return float(np.sqrt(np.mean(fit.family.variance(means[~np.isnan(means)], {MEAN: eta}))))


def _key_first(fit: Many, table: Mapping[str, Any]) -> list[str]:
    """Order the table's quantities: those that differ among curves, and a halfway point first."""
    names, linear = [*table][1:-2:3], np.array(fit.coordinates.names)[fit.coordinates.linear]
    return sorted(names, key=lambda k: (k in fit.request.shared, k not in HALFWAY, k in linear))


def _extremes(table: Mapping[str, Any], name: str) -> Iterator[str]:
    values, label = table[name], next(iter(table))
    if np.isfinite(values).sum() > 1 and np.nanmin(values) < np.nanmax(values):
        least, most = (
            f"{with_interval(*_ends(table, name, k))} for {label} {_short(str(table[label][k]))}"
            for k in (int(np.nanargmin(values)), int(np.nanargmax(values)))
        )
        yield f"Where it is determined, {name} runs from {least} to {most}."


def _outcomes(table: Mapping[str, Any]) -> Iterator[str]:
    notes = table["note"].tolist()
    flat = sum(note.startswith(NO_EFFECT) for note in notes)
    if noted := sum(map(bool, notes)):
        if not flat:
            counts = {"with a note on what the data leave open or what was set aside": noted}
        else:
            counts = {"with no effect": flat, "with another note": noted - flat}
        said = ", and ".join(f"{count:,} {what}" for what, count in counts.items() if count)
        verb = "is" if said.startswith("1 ") else "are"
        yield f"Of the {counted(len(notes), 'curve')}, there {verb} {said}."


def _sharing(fit: Many) -> Iterator[str]:
    if not (fit.request.shared and fit.request.by):
        return
    shared = f"The curves share {' and '.join(fit.request.shared)}."
    if (test := fit.parallelism) is None:
        yield f"{shared} There are too few curves or rows to test that."
        return
    verdict = "do not bear that out" if test.pvalue < _DOUBTED else "bear that out"
    gain = "clearly better" if test.pvalue < _DOUBTED else "no better than chance would have it"
    yield (
        f"{shared} The data {verdict}: curves that share nothing fit {gain}. If the sharing were "
        f"right, they would gain so much with probability p = {test.pvalue:.2g}."
    )


def _variation(fit: Many) -> Iterator[str]:
    assert fit.population
    assert fit.request.groups
    sds, space, name = group_sd(fit), fit.coordinates, fit.request.groups.name
    each = zip(space.names, space.logged, strict=True)
    ways = [
        f"{k} by {f'a factor of {figures(np.exp(sds[k]))}' if logged else figures(sds[k], 2)}"
        for k, logged in each
        if sds[k]
    ]
    if not ways:
        yield f"No coefficient clearly varies from one {name} to another."
        return
    same = [k for k in space.names if not sds[k]]
    yield (
        f"From one {name} to another, the coefficients typically differ (by one standard "
        f"deviation): {', '.join(ways)}."
        + (f" There is no sign of variation in {' or '.join(same)}." if same else "")
        + (
            " They vary together, and the intervals allow for that."
            if np.tril(fit.population.covariance, -1).any()
            else ""
        )
    )


def _noise(eta: ManyPredictor) -> Iterator[str]:
    fit = eta.posterior.fit
    if not isinstance(fit.family, Gaussian):
        return
    usual, sds = noise_sd(eta), np.sqrt(fit.variance[fit.fitted]) * fit.family.sigma
    size = f"a standard deviation of about {figures(usual, 2)}"
    yield f"The noise, or scatter about the curves, has {size}." + (
        " It changes with the mean, and the fits allow for that." if fit.family.spread else ""
    )
    low, high = np.quantile(sds, [0.05, 0.95])
    if high > 1.5 * low:
        yield f"Each curve has its own noise, mostly from {figures(low, 2)} to {figures(high, 2)}."


def _doubtful_first(table: Mapping[str, Any]) -> Ints:
    """Curves with no effect are not in doubt, and are the least wanted, so they come last."""
    ranks = [2 if note.startswith(NO_EFFECT) else int(not note) for note in table["note"].tolist()]
    return np.argsort(ranks, kind="stable")[
        : min(_MOST_LISTED, _MOST_CELLS * 3 // (2 * len(table)))
    ]


def _ends(table: Mapping[str, Any], name: str, row: int) -> tuple[float, float, float]:
    return table[name][row], table[f"{name}_lower"][row], table[f"{name}_upper"][row]


def _listing(
    table: Mapping[str, Any], names: list[str], order: Ints, sketches: Any, brief: bool
) -> Table:
    """Give each curve a row. Only the first quantity has its interval, to keep the rows short."""
    label, rows = next(iter(table)), []
    for k in order.tolist():
        first, *rest = (cells(*_ends(table, name, k)) for name in names)
        numbers = *first, *(value for value, _ in rest)
        rows.append([_short(str(table[label][k])), *numbers, _short(table["note"][k])])
    header = [label, names[0], _INTERVAL, *names[1:], "note"]
    return Table(header, rows, range(1, len(header) - 1), brief, sketches=sketches)


def _comparisons(
    table: Mapping[str, Any], names: list[str], shared: Collection[str], brief: bool
) -> Iterator[Table]:
    """Give each quantity of a few curves a narrow table, in which they can be compared."""
    label = next(iter(table))
    labels = [_short(str(k)) for k in table[label]]
    for name in names:
        rows = [[text, *cells(*_ends(table, name, k))] for k, text in enumerate(labels)]
        if name in shared and len({(*row[1:],) for row in rows}) == 1:
            rows = [["all", *rows[0][1:]]]
        yield Table([label, name, _INTERVAL], rows, (1, 2), brief)
    if noted := [[k, _short(note)] for k, note in zip(labels, table["note"], strict=True) if note]:
        yield Table([label, "note"], noted, (), brief)


def _short(text: str) -> str:
    return (
        text
        if len(text.encode(errors="replace")) <= _LONGEST_TEXT
        else text[: _LONGEST_TEXT // 2] + "…"
    )


def _typical(fit: Many, found: Measured) -> Table:
    sds, logged = group_sd(fit), np.array(fit.coordinates.names)[fit.coordinates.logged]
    rows = []
    for k, name in enumerate(fit.law.names):
        spread = (
            f"× {figures(np.exp(sds[name]))}" if name in logged else f"± {figures(sds[name], 2)}"
        )
        rows.append(
            [name, *cells(*(column[k, 0] for column in found[:3])), spread if sds[name] else ""]
        )
    return Table(["coefficient", "typical", _INTERVAL, "subjects differ by"], rows, (1, 2, 3))


def _handling(fit: Many) -> Iterator[str]:
    yield f"{counted(len(fit.rows), 'row')} took part."
    if fit.n_dropped:
        yield f"{counted(fit.n_dropped, 'row')} with a value missing or no weight did not."
    if len(fit.outlying_curves):
        yield f"Set aside as outliers: {counted(len(fit.outlying_curves), 'row')}."
    yield "The curves and their file keep every row, since an update must fit them again."
