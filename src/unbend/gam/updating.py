"""`update`: the driver runs over the new rows alone, and their sums join the model's."""

from dataclasses import replace
from functools import partial

import numpy as np

from unbend.arrays import Encoded
from unbend.display.page import figures
from unbend.errors import InputError, counted, listed
from unbend.gam.fitting import Gam, posteriors
from unbend.gam.irls import Fit, Stream, irls
from unbend.gam.posterior import LinearPredictor
from unbend.gam.regression import Learned
from unbend.gam.rows import Encoder
from unbend.gam.totals import totalled
from unbend.limits import MOST_LEVELS, check_coefficients
from unbend.passes.threads import merged
from unbend.predictive.scores import Scores
from unbend.tables.applying import watched
from unbend.tables.ordering import ordered
from unbend.tables.source import Source
from unbend.tables.table import Chunk
from unbend.terms.design import Design


def scored(gam: Gam, source: Source, roles: dict[str, str], level: float) -> Scores:
    task = partial(_scores, gam, _encoder(gam, roles), level)
    return merged(watched(source, gam.schema.variables, gam.schema.encode, task))


def updated(old: Gam, source: Source, roles: dict[str, str]) -> Gam:
    """A model that has also seen these rows. Its new warnings follow the old."""
    if (time := old.schema.index.time) and time.name in source.kinds:
        source = replace(
            source, screen=replace(source.screen, needed=(*source.screen.needed, time.name))
        )
    survey, target = source.survey(0, MOST_LEVELS, size=1), old.schema.target
    tally, n_dropped = survey.tallies[roles["target"]], source.table.n_rows - survey.n_rows
    if not survey.n_rows:
        if n_dropped and source.screen.weights is None:
            others = "".join(f" or {name!r}" for name in source.screen.needed[1:])
            raise InputError(
                f"The target {target.name!r}{others} is NaN in every new row. Give it values."
            )
        return replace(old, n_dropped=old.n_dropped + n_dropped)
    variables = {v.name: v.seeing(survey.tallies[v.name]) for v in old.schema.variables}
    for name, variable in variables.items():
        if survey.tallies[name].levels is None or len(variable.labels) > MOST_LEVELS:
            raise InputError(
                f"{name!r} would pass the limit of {MOST_LEVELS:,} levels. Pool the rare ones."
            )
    target = target if target.labels else target.seeing(tally)  # the classes stay as they are
    family = old.family.seeing(old.schema.target, target, source.table.place(tally.lowest[1]))
    if (time := old.schema.index.time) and time.name not in source.kinds:
        raise InputError(f"The new rows have no {time.name!r}, and the model is in time. Add it.")
    index = old.schema.index.seeing(source, survey)
    seen = variables | ({index.groups.name: index.groups} if index.groups else {})
    eta = {part: own.seeing(seen) for part, own in old.eta.items()}
    designs = {
        k: eta[k].design.having(t.grown() for t in eta[k].design.terms) for k in family.parts
    }
    earlier = {k: _carried(old.learned[k], eta[k], design) for k, design in designs.items()}
    schema = replace(old.schema, target=target, variables=(*variables.values(),), index=index)
    new, told = replace(old, schema=schema), source.notes(survey)
    encode, in_order = _encoder(new, roles), source
    if any(design.drift for design in designs.values()):
        in_order, told = ordered(source, index), told + _late(old, source, encode)
    start = Fit(family, old.eta, earlier=earlier)
    found = irls(Stream(in_order, encode), start, designs).regressions
    eta |= posteriors(family, found)
    new = replace(
        new,
        family=totalled(family, eta, Stream(source, encode)),
        eta=eta,
        learned={part: Learned(own.sums, earlier[part].precision) for part, own in found.items()},
        n_rows=old.n_rows + survey.n_rows,
        n_dropped=old.n_dropped + n_dropped,
    )
    told += _stretched(old, new) + _surprise(old, new, source, encode)
    if n_dropped:
        left_out = counted(n_dropped, "row")
        told.append(
            f"The update left out {left_out} with no {listed(source.screen.needed)} or weight."
        )
    return replace(new, warnings=old.warnings + told)


def _carried(old: Learned, eta: LinearPredictor, design: Design) -> Learned:
    """Into a grown design. A first missing value gets a block, free to be as large as its term."""
    check_coefficients(design.n_features)
    blocks = [len(term.blocks) for term in design.terms]
    free = np.repeat(eta.unit / (eta.dispersion + eta.variances), blocks)
    known = design.carried(eta.design, old.precision, np.nan, by_block=True)
    return Learned(old.sums.carried(eta.design, design), np.where(np.isnan(known), free, known))


def _encoder(gam: Gam, roles: dict[str, str]) -> Encoder:
    """For new rows, whose target may stand under another name."""
    target = replace(gam.schema.target, name=roles["target"])
    own = Encoder(target, gam.schema.variables, roles.get("weights"), faults=gam.family.faults)
    return replace(own, index=gam.schema.index, observation=gam.schema.observation)


def _scores(gam: Gam, encode: Encoder, level: float, x: Encoded, chunk: Chunk) -> Scores:
    rows = encode(chunk)
    predicted = gam.family.distribution(gam.locate(x), gam.eta)
    return Scores.of(predicted, rows.y, rows.repeats, level)


def _late(old: Gam, source: Source, encode: Encoder) -> list[str]:
    """The filter cannot go back, so rows from before the latest stand alone."""
    count = sum(source.map(partial(_n_late, old.eta[old.family.parts[0]], encode)))
    return [
        f"The update has {counted(count, 'row')} from before the latest that the model had. Such "
        "rows count for little, and do not move the forecast. Fit again to use them fully."
    ] * bool(count)


def _n_late(eta: LinearPredictor, encode: Encoder, chunk: Chunk) -> int:
    assert eta.design.drift is not None
    assert eta.state is not None
    series, time = eta.design.drift.of_rows(encode(chunk).x)
    latest = np.append(eta.state.latest.time, -np.inf)
    return int(np.sum(time < latest[series.clip(max=len(latest) - 1)]))


def _stretched(old: Gam, new: Gam) -> list[str]:
    """Of each range that grew by over a tenth: new rows from the same source seldom go so far."""
    return [
        f"The new rows take {was.name!r} well outside its range ({was.show(was.low)} to "
        f"{was.show(was.high)}), where its shape can only go on straight. Fit again to let it bend."
        for was, now in zip(old.schema.variables, new.schema.variables, strict=True)
        if not (was.labels or was.periodic)
        and max(was.low - now.low, now.high - was.high) > (was.high - was.low) / 10
    ]


def _surprise(old: Gam, new: Gam, source: Source, encode: Encoder) -> list[str]:
    """Heavy tails, or a wider noise, would absorb a change in the process without a word."""
    eta = {
        k: replace(own, dispersion=min(own.dispersion, old.eta[k].dispersion))
        for k, own in new.eta.items()
    }
    found = [*source.map(partial(_judged, replace(new, eta=eta), encode))]
    scores, name, when = merged(each[0] for each in found), new.schema.target.name, "Even after"
    if not all(own.design.independent for own in eta.values()):
        # A forecast, or a new group's effect, follows even a mistyped row, and so hides it.
        found, when = [*source.map(partial(_judged, old, encode))], "Before"
    missed, (error, row) = 1 - scores.value()["coverage"], max(each[1] for each in found)
    if missed >= 0.2 and missed * scores.count >= 3:  # an outlier or two is no change of process
        return [
            f"Even after the update, {missed:.0%} of the new rows have {name!r} outside a 99% "
            "interval of the old width. If the process has changed, fit again on the recent rows."
        ]
    return [
        f"{when} the update, the model misses {name!r} at {source.table.place(row)} by "
        f"{figures(error, 2)} times its usual error. Check the values there."
    ] * bool(error > 5 * np.abs(old.checks.dots[2]).max())  # far, as at fitting


@np.errstate(over="ignore")
def _judged(gam: Gam, encode: Encoder, chunk: Chunk) -> tuple[Scores, tuple[float, int]]:
    """The rows' scores, and their largest scaled error with its row."""
    rows = encode(chunk)
    predicted = gam.family.distribution(gam.locate(rows.x), gam.eta)
    errors = zip(np.abs(predicted.residuals(rows.y)).tolist(), rows.numbers.tolist(), strict=True)
    return Scores.of(predicted, rows.y, rows.repeats, 0.99), max(errors, default=(0.0, 0))
