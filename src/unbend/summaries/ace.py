"""The page of a result from `ace`."""

from unbend.bases.quantiles import bulk
from unbend.dependence.ace import Ace, score_grid, scores
from unbend.display.page import LEVEL, Estimates, Line, Page, Panel, Points, Section
from unbend.errors import counted
from unbend.solve.closest import scale_sentence
from unbend.summaries import terms

_STRAIGHT = "If the transformations do their job, the dots lie evenly about the line."


def page(ace: Ace) -> Page:
    target, effects, r2 = ace.schema.target, ace.modes[0].effects, ace.r2[0]
    if ace.r2_cv < min(0.01, r2 / 2):
        findings = ["Next to nothing holds on held-out rows, so the shapes may be chance."]
    else:
        findings = terms.leading(effects)
        if not target.labels:
            findings.append(scale_sentence(target.name, ace.closest))
    findings.append(
        f"Transformed, the columns explain {r2:.1%} of the variance of the transformed "
        f"{target.name} (r2), and {ace.r2_cv:.1%} on rows held out of the fit (r2_cv)."
    )
    if r2 - ace.r2_cv > 0.1:
        findings.append("The gap between the two is chance that was fitted: trust r2_cv.")
    if len(ace.r2) > 1:
        shares = ", ".join(f"{r:.1%}" for r in ace.r2[1:])
        findings.append(
            f"Further modes, each a transformation unrelated to the rest, explain {shares}."
        )
    theta, total = scores(ace.theta, ace.shown.y), ace.modes[0](ace.shown.x)
    ends = bulk(total)
    dots = Points(total, theta), Line(ends, ends)
    after = Panel("After transforming", "sum of the effects", f"transformed {target.name}", dots)

    def pictures() -> list[Panel]:
        left = theta - total if ace.shown.are_real else None
        return [_theta(ace), *terms.panels(effects, "effect", ace.shown.x, left, LEVEL)]

    shapes, checks = terms.SHAPES.format(LEVEL), []
    if ace.shown.are_real:
        shapes += f" {terms.DOTS} {terms.FAR}"
        checks = [Section("Checks", [_STRAIGHT], [], lambda: [after])]
    return Page(
        f"The shapes behind {target.name}",
        f"ACE on {counted(ace.n_rows, 'row')} and {counted(len(effects), 'column')}",
        findings,
        ace.warnings,
        [Section("Shapes", [shapes], [terms.table(effects)], pictures), *checks],
        terms.handling(ace.schema, ace.n_rows, ace.n_dropped),
        details=[terms.IMPORTANCE],
    )


def _theta(ace: Ace) -> Panel:
    target, y = ace.schema.target, score_grid(ace.theta, 200)
    values, title = scores(ace.theta, y), f"{target.name}, transformed"
    if target.labels:
        return Panel(title, "score", "", [Estimates([*map(target.show, y)], values)])
    return Panel(title, target.name, "score", [Line(target.decode(y), values)], target.wants_log(y))
