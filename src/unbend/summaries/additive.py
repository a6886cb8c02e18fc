"""The page of a model from `fit`. Its family supplies whatever is about the target."""

from unbend.display.page import Page, Panel, Section, Table
from unbend.errors import counted
from unbend.gam.fitting import Gam
from unbend.summaries import alike, terms

_PAIRS = (
    "A map shows what two columns do together, on top of their own effects. Trust it where there "
    "are dots."
)


def page(gam: Gam) -> Page:
    target, family, first = gam.schema.target, gam.family, gam.family.parts[0]
    effects, (before, after) = gam.eta[first].effects, family.findings(target, gam.checks, gam.eta)
    before[1:1], after = alike.checks(gam), alike.findings(gam) + after
    if newer := gam.n_rows - gam.checks.n_rows:
        rows = counted(newer, "row")
        after.append(f"The held-out checks predate the last {rows}, which came by update.")
    opening, left = family.overview(target, gam.shown, gam.eta)

    def pictures() -> list[Panel]:
        label = f"effect on {family.axis(first, target)}"
        return [*opening, *terms.panels(effects, label, gam.shown.x, left)]

    guide = [terms.SHAPES + f" {terms.DOTS}" * (left is not None)]
    guide += [_PAIRS] * bool(gam.eta[first].design.pairs)
    return Page(
        f"A model of {target.name}",
        f"{counted(gam.n_rows, 'row')}, {counted(len(effects), 'term')}",
        [*[gam.reason] * bool(gam.reason), *before, *terms.leading(effects), *after],
        gam.warnings,
        [
            Section("Shapes", guide, [terms.table(effects)], pictures),
            *(_further(gam, part) for part in gam.eta if part != first),
            *alike.sections(gam),
            family.checked(target, gam.checks),
        ],
        terms.handling(gam.schema, gam.n_rows, gam.n_dropped),
    )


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
