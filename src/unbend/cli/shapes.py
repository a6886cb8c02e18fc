"""`unbend fit` and `unbend ace`."""

from typing import Annotated, Any

from typer import Option

import unbend
from unbend.cli import flags
from unbend.cli.output import check_outputs, deliver, write_rows
from unbend.errors import InputError

Linear = Annotated[list[str] | None, flags.columns("Keep these columns' effects straight.")]
Monotone = Annotated[
    list[str] | None, Option(metavar="COL=+1", help="Must rise (+1) or fall (-1).")
]
Periodic = Annotated[list[str] | None, Option(metavar="COL=24", help="Repeats with this period.")]
Groups = Annotated[str | None, flags.column("Hold out each group's rows together.")]


def fit(
    table: flags.Table,
    target: flags.Target,
    features: flags.Features = None,
    exclude: flags.Exclude = None,
    categorical: flags.Categorical = None,
    linear: Linear = None,
    monotone: Monotone = None,
    periodic: Periodic = None,
    weights: flags.Weights = None,
    groups: Groups = None,
    family: Annotated[
        str | None, Option(help="The kind of target: auto, continuous or binary.")
    ] = None,
    response: Annotated[str, Option(help="The target's scale: auto, identity or log.")] = "auto",
    interactions: Annotated[
        list[str] | None,
        Option(metavar="auto|N|A:B", help="Find pairs, at most N of them, or name them: a:b,c:d."),
    ] = None,
    spread: Annotated[bool, Option(help="Let the noise's size vary with the columns.")] = True,
    heavy_tails: Annotated[bool, Option(help="Keep outliers from bending the curves.")] = True,
    seed: flags.Seed = 0,
    model: flags.ModelOut = None,
    report: flags.Report = None,
    as_json: flags.Json = False,
) -> None:
    """Find each column's effect, and a model that predicts with intervals.

    Example: unbend fit cars.csv --target mpg --model cars.unbend --report cars.html
    """
    check_outputs(table.paths, model, report)
    options = _options(table.names, features, exclude, categorical, linear, monotone, periodic)
    result = unbend.fit(
        table,
        target,
        weights=weights,
        groups=groups,
        family=family,
        response=response,
        interactions=_pairs(interactions, table.names),
        spread=spread,
        heavy_tails=heavy_tails,
        seed=seed,
        **options,
    )
    deliver(result, as_json, report, model)


def ace(
    table: flags.Table,
    target: flags.Target,
    modes: flags.Modes = 1,
    features: flags.Features = None,
    exclude: flags.Exclude = None,
    categorical: flags.Categorical = None,
    linear: Linear = None,
    monotone: Monotone = None,
    periodic: Periodic = None,
    weights: flags.Weights = None,
    groups: Groups = None,
    seed: flags.Seed = 0,
    out: flags.Out = None,
    model: flags.ModelOut = None,
    report: flags.Report = None,
    as_json: flags.Json = False,
) -> None:
    """Find the transformations that make a relation straight.

    Example: unbend ace cars.csv --target mpg --out transformed.csv
    """
    check_outputs(table.paths, out, model, report)
    options = _options(table.names, features, exclude, categorical, linear, monotone, periodic)
    result = unbend.ace(
        table, target, modes=modes, weights=weights, groups=groups, seed=seed, **options
    )
    if out:
        write_rows(table, result.transformed_columns(table), out)
    deliver(result, as_json, report, model)


def _options(known: list[str], *given: list[str] | None) -> dict[str, Any]:
    *columns, linear, monotone, periodic = given
    return flags.chosen(known, *columns) | {
        "linear": flags.split(linear, known),
        "monotone": flags.assignments("--monotone", monotone, known),
        "periodic": flags.assignments("--periodic", periodic, known),
    }


def _pairs(given: list[str] | None, known: list[str]) -> Any:
    """--interactions, as Python's argument. A column's own name may hold a colon or a comma."""
    if not given or given == ["auto"] or (len(given) == 1 and given[0].isdecimal()):
        return flags.auto_or("--interactions", (given or ["auto"])[0])

    def readings(text: str) -> list[tuple[str, str]]:
        cuts = [(text[:k].strip(), text[k + 1 :].strip()) for k, c in enumerate(text) if c == ":"]
        return sorted(cuts, key=lambda pair: not {*pair} <= {*known})

    whole = [text for text in given if readings(text) and {*readings(text)[0]} <= {*known}]
    texts = flags.split(given, whole)
    if not all(map(readings, texts)):
        raise InputError("--interactions takes auto, the most to add, or pairs such as a:b,c:d.")
    return [readings(text)[0] for text in texts]
