"""`update`: the driver runs over the new rows alone, and their sums join the model's."""

from dataclasses import replace
from functools import partial

import numpy as np

from unbend.arrays import Encoded
from unbend.columns.table import Chunk
from unbend.driver.inference import retested
from unbend.driver.irls import Fit, Stream, irls
from unbend.driver.posterior import LinearPredictor
from unbend.driver.regression import Learned
from unbend.errors import InputError, counted, listed
from unbend.fitting.additive import surprises
from unbend.fitting.additive.pipeline import AdditiveFit, posteriors
from unbend.fitting.additive.totals import totalled
from unbend.frames.rows import Encoder
from unbend.limits import MOST_LEVELS, check_coefficients
from unbend.passes.threads import merged
from unbend.predictive.scores import Scores
from unbend.tables.applying import watched
from unbend.tables.ordering import ordered
from unbend.tables.source import Source
from unbend.tables.survey import PLOTTED
from unbend.terms.design import Design


def scored(gam: AdditiveFit, source: Source, roles: dict[str, str], level: float) -> Scores:
    task = partial(_scores, gam, _encoder(gam, roles), level)
    return merged(
        watched(source, gam.schema.variables, gam.schema.encode, task, familiar=gam.familiar)
    )


def updated(old: AdditiveFit, source: Source, roles: dict[str, str]) -> AdditiveFit:
    """A model that has also seen these rows. Its new warnings follow the old."""
    if (time := old.schema.index.time) and time.name in source.kinds:
        source = replace(
            source, screen=replace(source.screen, needed=(*source.screen.needed, time.name))
        )
    survey, target = (
        source.survey(0, MOST_LEVELS, None if old.family.n_kept else PLOTTED),
        old.schema.target,
    )
    tally, n_dropped = survey.tallies[roles["target"]], source.table.n_rows - survey.n_rows
    if not survey.n_rows:
        if n_dropped and source.screen.weights is None:
            others = "".join(f" or {name!r}" for name in source.screen.needed[1:])
            raise InputError(
                f"The target {target.name!r}{others} is NaN in every new row. Give it values."
            )
        return replace(old, n_dropped=old.n_dropped + n_dropped)
    variables = {v.name: v.including(survey.tallies[v.name]) for v in old.schema.variables}
    for name, variable in variables.items():
        if survey.tallies[name].levels is None or len(variable.labels) > MOST_LEVELS:
            raise InputError(
                f"{name!r} would pass the limit of {MOST_LEVELS:,} levels. Pool the rare ones."
            )
    target = target if target.labels else target.including(tally)  # the classes stay as they are
    family = old.family.including(old.schema.target, target, source.table.place(tally.lowest[1]))
    if (time := old.schema.index.time) and time.name not in source.kinds:
        raise InputError(f"The new rows have no {time.name!r}, and the model is in time. Add it.")
    index = old.schema.index.including(source, survey)
    seen = variables | ({index.groups.name: index.groups} if index.groups else {})
    eta = {part: own.with_variables(seen) for part, own in old.eta.items()}
    designs = {
        k: eta[k].design.having(t.grown() for t in eta[k].design.terms) for k in family.parts
    }
    earlier = {k: _carried(old.learned[k], eta[k], design) for k, design in designs.items()}
    schema = replace(old.schema, target=target, variables=(*variables.values(),), index=index)
    new, told = replace(old, schema=schema), source.notes(survey)
    encode, in_order = _encoder(new, roles), source
    if any(design.drift for design in designs.values()):
        in_order, told = ordered(source, index), told + surprises.late(old, source, encode)
    start = Fit(family, old.eta, earlier=earlier)
    try:
        found = irls(Stream(in_order, encode), start, designs).regressions
    except np.linalg.LinAlgError:  # one row's weight has swamped all the others
        raise surprises.refusal(old, source, encode) from None
    if family.discrete and any(_is_far(old, k, earlier[k], found[k].eta) for k in found):
        told += surprises.overreach(old, source, encode)
    eta |= {k: retested(own, old.eta[k]) for k, own in posteriors(family, found).items()}
    family = family.taught(some := encode(survey.sample), old.n_rows, survey.n_rows, old.eta)
    new = replace(
        new,
        family=totalled(family, eta, Stream(source, encode)),
        eta=eta,
        learned={part: Learned(own.sums, earlier[part].precision) for part, own in found.items()},
        shown=old.shown.mixed(old.n_rows, some, survey.n_rows, PLOTTED),
        n_rows=old.n_rows + survey.n_rows,
        n_dropped=old.n_dropped + n_dropped,
    )
    told += surprises.stretched(old, new) + surprises.missed(old, new, source, encode)
    if n_dropped:
        left_out = counted(n_dropped, "row")
        told.append(
            f"The update left out {left_out} with no {listed(source.screen.needed)} or weight."
        )
    return replace(new, warnings=old.warnings + told)


def _is_far(old: AdditiveFit, part: str, earlier: Learned, new: LinearPredictor) -> bool:
    """Whether η has moved on the old rows by a whole unit, and by far more than it was in doubt.

    Their sums are of a parabola in η, which is their likelihood only near where it was.
    """
    products, unit = earlier.sums.gram.matrix, 20 * old.family.tolerance(part, old.eta)
    step = np.append(new.uncentred(new.design) - old.eta[part].uncentred(new.design), 0)
    return bool(
        step @ products @ step > max(unit**2 * products.dense[-2, -2], 10 * len(step) + 100)
    )


def _carried(old: Learned, eta: LinearPredictor, design: Design) -> Learned:
    """Into a grown design. A first missing value gets a block, free to be as large as its term."""
    check_coefficients(design.n_features)
    blocks = [len(term.blocks) for term in design.terms]
    free = np.repeat(eta.unit / (eta.dispersion + eta.variances), blocks)
    known = design.carried(eta.design, old.precision, np.nan, by_block=True)
    return Learned(old.sums.carried(eta.design, design), np.where(np.isnan(known), free, known))


def _encoder(gam: AdditiveFit, roles: dict[str, str]) -> Encoder:
    """For new rows, whose target may stand under another name."""
    target = replace(gam.schema.target, name=roles["target"])
    own = Encoder(target, gam.schema.variables, roles.get("weights"), faults=gam.family.faults)
    return replace(own, index=gam.schema.index, observation=gam.schema.observation)


def _scores(gam: AdditiveFit, encode: Encoder, level: float, x: Encoded, chunk: Chunk) -> Scores:
    rows = encode(chunk)
    predicted = gam.family.distribution(gam.locate(x), gam.eta)
    return Scores.of(predicted, rows.y, rows.repeats, level)
