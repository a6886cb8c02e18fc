"""`update`: the driver runs over the new rows alone, and their sums join the model's."""

from dataclasses import replace

import numpy as np

from unbend.driver.family import Family
from unbend.driver.irls import Fit, Stream, irls
from unbend.driver.penalised.inference import finished
from unbend.driver.penalised.posterior import LinearPredictor
from unbend.driver.penalised.regression import Learned, Regression
from unbend.errors import InputError, counted, listed
from unbend.fitting.additive import surprises
from unbend.fitting.additive.model import AdditiveFit
from unbend.fitting.additive.retesting import with_earlier_tests
from unbend.fitting.additive.totals import with_totals
from unbend.fitting.evaluation import encoder
from unbend.limits import MOST_LEVELS, check_coefficients
from unbend.tables.ordering import ordered
from unbend.tables.source import Source
from unbend.tables.survey import PLOTTED
from unbend.terms.design import Design


def updated(old: AdditiveFit, source: Source, roles: dict[str, str]) -> AdditiveFit:
    """Return a model that has also seen these rows. Its new warnings follow the old."""
    if (time := old.schema.index.time) and time.name in source.kinds:
        source = replace(
            source, screen=replace(source.screen, needed=(*source.screen.needed, time.name))
        )
    keeps_rows = old.remainder and old.remainder.process
    survey, target = (
        source.survey(0, MOST_LEVELS, None if keeps_rows else PLOTTED),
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
    if (family := old.family.for_range(old.schema.target, target)) is None:
        raise InputError(
            f"{target.name!r} is {target.low:g} at {source.table.place(tally.lowest[1])}, and the "
            "model's response is for a positive target. Correct the row, or fit again with all "
            "the rows."
        )
    if (time := old.schema.index.time) and time.name not in source.kinds:
        raise InputError(f"The new rows have no {time.name!r}, and the model is in time. Add it.")
    index = old.schema.index.including(source, survey)
    seen = variables | ({index.groups.name: index.groups} if index.groups else {})
    eta = {part: old.eta[part].with_variables(seen) for part in old.eta}
    designs = {k: Design(tuple(term.grown() for term in eta[k].design.terms)) for k in family.parts}
    earlier = {k: _carried(old.learned[k], eta[k], design) for k, design in designs.items()}
    schema = replace(old.schema, target=target, variables=(*variables.values(),), index=index)
    encode, in_order, warnings = encoder(schema, family, roles), source, source.notes(survey)
    if any(design.drift for design in designs.values()):
        in_order, warnings = ordered(source, index), warnings + surprises.late(old, source, encode)
    start: Fit[Family, Regression] = Fit(family, old.eta, earlier=earlier)
    try:
        solved = irls(Stream(in_order, encode), start, designs).solutions
    except np.linalg.LinAlgError:  # one row's weight has swamped all the others
        raise surprises.refusal(old, source, encode) from None
    if family.discrete and any(_is_far(old, k, earlier[k], solved[k].eta) for k in solved):
        warnings += surprises.overreach(old, source, encode)
    eta |= {
        k: with_earlier_tests(finished(solved[k], family.inflation), old.eta[k]) for k in solved
    }
    sample, counts = encode(survey.sample), (old.n_rows, survey.n_rows)
    new = replace(
        old,
        schema=schema,
        family=with_totals(family, eta, Stream(source, encode)),
        eta=eta,
        learned={part: Learned(solved[part].sums, earlier[part].precision) for part in solved},
        remainder=old.remainder and old.remainder.with_rows(family, old.eta, sample, *counts),
        rows=old.rows.mixed(old.n_rows, sample, survey.n_rows, PLOTTED),
        n_rows=sum(counts),
        n_dropped=old.n_dropped + n_dropped,
    )
    warnings += surprises.stretched(old, new) + surprises.missed(old, new, source, encode)
    if n_dropped:
        left_out = counted(n_dropped, "row")
        warnings.append(
            f"The update left out {left_out} with no {listed(source.screen.needed)} or weight."
        )
    return replace(new, warnings=old.warnings + warnings)


def _is_far(old: AdditiveFit, part: str, earlier: Learned, new: LinearPredictor) -> bool:
    """Return whether η has moved on the old rows by a whole unit, and by many standard errors.

    Their sums are of a parabola in η, which is their likelihood only near where it was.
    """
    products, unit = earlier.sums.gram.matrix, 20 * old.family.tolerance(part, old.eta)
    step = np.append(new.uncentred(new.design) - old.eta[part].uncentred(new.design), 0)
    return bool(
        step @ products @ step > max(unit**2 * products.dense[-2, -2], 10 * len(step) + 100)
    )


def _carried(old: Learned, eta: LinearPredictor, design: Design) -> Learned:
    """Move it into a grown design. A first missing value gets a block as free as its term."""
    check_coefficients(design.n_features)
    blocks = [len(term.blocks) for term in design.fixed]
    free = np.repeat(eta.unit / (eta.dispersion + eta.variances), blocks)
    known = design.carried(eta.design, old.precision, np.nan, by_block=True)
    return Learned(old.sums.carried(eta.design, design), np.where(np.isnan(known), free, known))
