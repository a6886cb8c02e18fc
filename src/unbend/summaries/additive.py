"""The page of a model from `fit`. Its family supplies whatever is about the target."""

from dataclasses import replace
from itertools import islice

from unbend.arrays import Floats
from unbend.display.page import Page, Panel, Section, Table
from unbend.errors import counted
from unbend.fitting.additive.pipeline import AdditiveFit
from unbend.fitting.checks.validation import LEVEL
from unbend.passes.threads import serial_blas
from unbend.summaries import alike, terms
from unbend.summaries.answers import MOST_CLASSES, Answers

_MOST_TOLD = 6  # parts in the printed summary; the report has the rest
_PAIRS = (
    "A map shows what two columns do together, on top of their own effects. Trust it where there "
    "are dots."
)
_ALWAYS = (
    "An effect is how the rows differ, and need not be what a change would cause. Rows unlike "
    "these are extrapolated."
)


@serial_blas()
def page(gam: AdditiveFit) -> Page:
    target, family = gam.schema.target, gam.family
    (headline, *scale), after = family.findings(target, gam.checks, gam.eta)
    question, *doubts = alike.checks(gam)
    if newer := gam.n_rows - gam.checks.n_rows:
        rows = counted(newer, "row")
        doubts.append(f"The held-out checks predate the last {rows}, which came by update.")
    opening, left = family.overview(target, gam.shown, gam.eta)
    answers, in_units = Answers(gam, left), len(gam.classes) <= MOST_CLASSES
    own = _own_scale(gam, opening, left, folded=in_units)
    n_terms = len(answers.importances)
    return Page(
        f"A model of {target.name}",
        f"{counted(gam.n_rows, 'row')}, {counted(n_terms, 'term')}",
        [headline, question, *(answers.findings() if in_units else _leading(gam))],
        gam.warnings,
        [
            *([answers.shapes(), *answers.small()] if in_units else [own]),
            family.checked(target, gam.checks),
            *alike.sections(gam),
            *[own] * in_units,
            *(_further(gam, part) for part in gam.eta if part not in family.parts),
        ],
        terms.handling(gam.schema, gam.n_rows, gam.n_dropped),
        opening=answers.opening() if in_units else None,
        caveats=[*doubts, *answers.twins(), _ALWAYS],
        details=[
            *[gam.reason] * bool(gam.reason),
            *scale,
            *_remainder(gam),
            *alike.findings(gam),
            *after,
        ],
    )


def _remainder(gam: AdditiveFit) -> list[str]:
    if (share := gam.family.remainder) is None:
        return [
            "Rows that are alike in several columns at once have errors that are alike too, so "
            "remainder=True would predict better."
        ] * bool(gam.checks.scores.get("remainder_would_help"))
    if not gam.family.n_kept:
        return [
            f"The remainder is 0: in the {counted(gam.checks.n_rows, 'row')} it was fitted to, "
            "it found nothing that the sum of curves leaves. With many more, fit again."
        ]
    return [
        f"The remainder takes {share:.0%} off the squared error that the sum of curves leaves. It "
        f"is in the predictions and the checks, and not in the effects or the shapes. For it the "
        f"model keeps {counted(gam.family.n_kept, 'training row')}, and its file holds them."
    ]


def _titles(gam: AdditiveFit) -> dict[str, str]:
    """Each part's name, which is empty if it is the only one."""
    parts, target = gam.family.parts, gam.schema.target
    return {part: str(gam.family.title(part, target)) * (len(parts) > 1) for part in parts}


def _leading(gam: AdditiveFit) -> list[str]:
    each = (
        f"For {title}: {terms.leading(gam.reported[part].effects)[0]}"
        for part, title in _titles(gam).items()
    )
    return [*islice(each, _MOST_TOLD)]


def _own_scale(
    gam: AdditiveFit, opening: list[Panel], left: Floats | None, folded: bool
) -> Section:
    """Once the shapes have been drawn in the target's units, only the pairs are drawn again."""
    target, family, titles, x = gam.schema.target, gam.family, _titles(gam), gam.shown.x

    def pictures() -> list[Panel]:
        found, most = [*opening], max(terms.MOST_PANELS // len(titles), 1)
        for part, title in titles.items():
            effects, label = terms.ranked(gam.reported[part].effects), family.axis(part, target)
            effects = [own for own in effects if own.term.columns[1:] or not folded][:most]
            each = terms.panels(effects, f"effect on {label}", x, left, LEVEL)
            found += [replace(own, title=f"{title}: " * bool(title) + own.title) for own in each]
        return found[: 12 if folded else terms.MOST_PANELS + 1]

    guide = [terms.SHAPES.format(LEVEL)] * (not folded) + [terms.IMPORTANCE]
    guide += [terms.RATIOS] * any(map(family.ratio, titles))
    guide += [_PAIRS] * any(gam.reported[part].design.pairs for part in titles)
    rest = terms.NOISE if family.remainder is None else "(remainder and noise)"
    tables = [
        terms.table(gam.reported[k].effects, own, family.ratio(k), x, rest)
        for k, own in titles.items()
    ]
    tables[_MOST_TOLD:] = (replace(table, brief=False) for table in tables[_MOST_TOLD:])
    return Section("The terms, on the scale where they add up", guide, tables, pictures, folded)


def _further(gam: AdditiveFit, part: str) -> Section:
    """Another linear predictor, such as the spread."""
    effects, title = gam.eta[part].effects, part.capitalize()
    axis, x = gam.family.axis(part, gam.schema.target), gam.shown.x
    rows = [[effect.term.name, terms.shape(effect)] for effect in terms.ranked(effects)]
    return Section(
        title,
        [f"Each picture shows how the {part} changes with one column, on the scale of {axis}."],
        [Table([f"{part} with", "shape"], rows)],
        lambda: terms.panels(effects, f"effect on {axis}", x, None, LEVEL, f"{title} with "),
        folded=True,
    )
