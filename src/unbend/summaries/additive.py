"""The page of a model from `fit`. Its family supplies whatever is about the target."""

from dataclasses import replace
from itertools import islice

from unbend.display.page import Page, Panel, Section, Table
from unbend.errors import counted
from unbend.gam.fitting import Gam
from unbend.summaries import alike, terms

_MOST_TOLD = 6  # parts in the printed summary; the report has the rest
_PAIRS = (
    "A map shows what two columns do together, on top of their own effects. Trust it where there "
    "are dots."
)


def page(gam: Gam) -> Page:
    target, family = gam.schema.target, gam.family
    before, after = family.findings(target, gam.checks, gam.eta)
    before[1:1], after = alike.checks(gam), alike.findings(gam) + after
    if newer := gam.n_rows - gam.checks.n_rows:
        rows = counted(newer, "row")
        after.append(f"The held-out checks predate the last {rows}, which came by update.")
    n_terms = sum(len(gam.eta[part].effects) for part in family.parts)
    return Page(
        f"A model of {target.name}",
        f"{counted(gam.n_rows, 'row')}, {counted(n_terms, 'term')}",
        [*[gam.reason] * bool(gam.reason), *before, *_leading(gam), *after],
        gam.warnings,
        [
            _shapes(gam),
            *(_further(gam, part) for part in gam.eta if part not in family.parts),
            *alike.sections(gam),
            family.checked(target, gam.checks),
        ],
        terms.handling(gam.schema, gam.n_rows, gam.n_dropped),
    )


def _titles(gam: Gam) -> dict[str, str]:
    """Each part's name, which is empty if it is the only one."""
    parts, target = gam.family.parts, gam.schema.target
    return {part: str(gam.family.title(part, target)) * (len(parts) > 1) for part in parts}


def _leading(gam: Gam) -> list[str]:
    titles = _titles(gam)
    if len(titles) == 1:
        return terms.leading(gam.reported[gam.family.parts[0]].effects)
    each = (
        f"For {title}: {terms.leading(gam.reported[part].effects)[0]}"
        for part, title in titles.items()
    )
    return [*islice(each, _MOST_TOLD)]


def _shapes(gam: Gam) -> Section:
    target, family, titles, x = gam.schema.target, gam.family, _titles(gam), gam.shown.x
    opening, left = family.overview(target, gam.shown, gam.eta)

    def pictures() -> list[Panel]:
        found, most = [*opening], max(terms.MOST_PANELS // len(titles), 1)
        for part, title in titles.items():
            effects, label = terms.ranked(gam.reported[part].effects), family.axis(part, target)
            each = terms.panels(effects[:most], f"effect on {label}", x, left)
            found += [replace(own, title=f"{title}: " * bool(title) + own.title) for own in each]
        return found[: terms.MOST_PANELS + 1]

    guide = [terms.SHAPES + f" {terms.DOTS}" * (left is not None)]
    guide += [terms.RATIOS] * any(map(family.ratio, titles))
    guide += [_PAIRS] * any(gam.reported[part].design.pairs for part in titles)
    tables = [
        terms.table(gam.reported[k].effects, own, family.ratio(k), x) for k, own in titles.items()
    ]
    tables[_MOST_TOLD:] = (replace(table, brief=False) for table in tables[_MOST_TOLD:])
    return Section("Shapes", guide, tables, pictures)


def _further(gam: Gam, part: str) -> Section:
    """Another linear predictor, such as the spread."""
    effects, title = gam.eta[part].effects, part.capitalize()
    axis = gam.family.axis(part, gam.schema.target)
    rows = [[effect.term.name, terms.shape(effect)] for effect in terms.ranked(effects)]
    return Section(
        title,
        [f"Each picture shows how the {part} changes with one column, on the scale of {axis}."],
        [Table([f"{part} with", "shape"], rows)],
        lambda: terms.panels(effects, f"effect on {axis}", gam.shown.x, None, f"{title} with "),
    )
