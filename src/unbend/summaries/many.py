"""Many curves in words and tables."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from unbend.answers.quantities import NO_EFFECT, Measured
from unbend.arrays import Ints
from unbend.display.page import Page, Section, Table, figures, to_error
from unbend.driver.predictor import MEAN
from unbend.errors import counted, listed
from unbend.fitting.many.predictor import ManyPredictor
from unbend.fitting.many.state import Many
from unbend.likelihoods.gaussian import Gaussian
from unbend.summaries import many_pictures
from unbend.summaries.curve import equation

_DOUBTED = 0.05  # the p-value under which the data do not bear out what is shared
_MOST_CELLS = 24_000  # in the table, which keeps a report under 5 MB
_MOST_LISTED, _LONGEST_TEXT = 2000, 160
_FEW = "Each band holds its curve with probability 95%."
_SUBJECTS = (
    "The dark band holds the typical curve, and the light band a new subject's reading, each with "
    "probability 95%. Each dashed line is one subject."
)
_MANY = "In the table, the doubtful curves come first. Click a heading to sort by it."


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
    listing = _listing(
        table, order, partial(many_pictures.sketches, eta, order) if many else None, typical is None
    )
    sections = [
        Section(
            "The curves",
            [_MANY if many else _FEW],
            [listing],
            partial(many_pictures.panels, eta, table),
        )
    ]
    if typical:
        first = Section(
            "The typical curve", [_SUBJECTS], [_typical(fit, typical)], sections[0].panels
        )
        sections = [first, Section("Each subject", [_MANY] if many else [], [listing])]
    if len(order) < len(table["note"]):
        left = f"Only {len(order):,} curves are listed here. `table`, or --out, gives them all."
        sections[-1] = Section(
            sections[-1].title, [*sections[-1].guide, left], [listing], sections[-1].panels
        )
    findings = [equation(fit.law, features, fit.family), *_outcomes(table), *_sharing(fit)]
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
        f"{shared} The data {verdict}: curves that share nothing fit {gain} (the test of "
        f"parallelism, p = {test.pvalue:.2g})."
    )


def _variation(fit: Many) -> Iterator[str]:
    assert fit.population
    assert fit.request.groups
    sds, space, name = group_sd(fit), fit.coordinates, fit.request.groups.name
    each = zip(space.names, space.logged, strict=True)
    ways = [
        f"{k} {f'by a factor of {figures(np.exp(sds[k]))}' if logged else f'by {figures(sds[k])}'}"
        for k, logged in each
        if sds[k]
    ]
    if not ways:
        yield f"No coefficient clearly varies from one {name} to another."
        return
    same = [k for k in space.names if not sds[k]]
    yield (
        f"From one {name} to another, one standard deviation moves {' and '.join(ways)}."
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
    yield f"The noise has a standard deviation of about {figures(usual)}." + (
        " It changes with the mean, and the fits allow for that." if fit.family.spread else ""
    )
    low, high = np.quantile(sds, [0.05, 0.95])
    if high > 1.5 * low:
        yield f"Each curve has its own noise, mostly from {figures(low)} to {figures(high)}."


def _doubtful_first(table: Mapping[str, Any]) -> Ints:
    """Curves with no effect are not in doubt, and are the least wanted, so they come last."""
    ranks = [2 if note.startswith(NO_EFFECT) else int(not note) for note in table["note"].tolist()]
    return np.argsort(ranks, kind="stable")[
        : min(_MOST_LISTED, _MOST_CELLS * 3 // (2 * len(table)))
    ]


def _listing(table: Mapping[str, Any], order: Ints, sketches: Any, brief: bool) -> Table:
    label, *columns, _, _ = table
    names = columns[::3]
    numbers = np.array([table[column][order] for column in columns]).T.reshape(len(order), -1, 3)
    rows = []
    for k, values in zip(order.tolist(), numbers.tolist(), strict=True):
        cells = [cell for each in values for cell in _cells(*each)]
        rows.append([_short(str(table[label][k])), *cells, _short(table["note"][k])])
    header = [label, *(cell for name in names for cell in (name, "95% interval")), "note"]
    numeric = range(1, len(header) - 1)
    if not (sketches or any(row[-1] for row in rows)):
        header, rows = header[:-1], [row[:-1] for row in rows]
    return Table(header, rows, numeric, brief, sketches=sketches)


def _cells(estimate: float, lower: float, upper: float) -> tuple[str, str]:
    value, low, high = to_error(estimate, lower, upper)
    return value, f"{low} to {high}" if low and lower != upper else ""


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
        spread = f"× {figures(np.exp(sds[name]))}" if name in logged else figures(sds[name])
        rows.append(
            [name, *_cells(*(column[k, 0] for column in found[:3])), spread if sds[name] else ""]
        )
    return Table(["coefficient", "typical", "95% interval", "sd among subjects"], rows, (1, 2, 3))


def _handling(fit: Many) -> Iterator[str]:
    yield f"{counted(len(fit.rows), 'row')} took part."
    if fit.n_dropped:
        yield f"{counted(fit.n_dropped, 'row')} with a value missing or no weight did not."
    if len(fit.outlying_curves):
        yield f"Set aside as outliers: {counted(len(fit.outlying_curves), 'row')}."
    yield "The curves and their file keep every row, since an update must fit them again."
