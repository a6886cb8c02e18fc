"""`unbend corr` and `unbend scan`."""

from typing import Annotated, Any

from typer import Option

import unbend
from unbend.cli import flags
from unbend.cli.output import check_outputs, deliver
from unbend.errors import InputError


def corr(
    table: flags.Table,
    x: Annotated[str | None, flags.column("One column.", "--x")] = None,
    y: Annotated[str | None, flags.column("The other.", "--y")] = None,
    counts: Annotated[
        bool, Option("--counts", help="FILE is a table of counts, with its rows named first.")
    ] = False,
    modes: flags.Modes = 1,
    categorical: flags.Categorical = None,
    weights: flags.Weights = None,
    method: Annotated[str, Option(help="auto, svd, power or ace.")] = "auto",
    start: Annotated[str, Option(metavar="F1,F2", help="f to iterate from.")] = "",
    tol: Annotated[float, Option(help="An iteration stops at a step this small.")] = 1e-12,
    max_iter: Annotated[int, Option(help="Or after so many steps.")] = 10_000,
    seed: flags.Seed = 0,
    model: flags.ModelOut = None,
    report: flags.Report = None,
    as_json: flags.Json = False,
) -> None:
    """Measure how strongly two columns depend on each other, in any shape.

    Example: unbend corr cars.csv --x weight --y origin --report pair.html
    """
    if (x is None, y is None) != (counts, counts):
        raise InputError("Give both --x and --y, or else --counts for a table of counts.")
    check_outputs(table.paths, model, report)
    levels = flags.split(categorical, table.names)
    table.require(levels)
    given: dict[str, Any] = {"counts": table} if counts else {"x": x, "y": y, "data": table}
    result = unbend.maximal_correlation(
        **given,
        modes=modes,
        categorical=(x in levels, y in levels),
        weights=weights,
        method=method,
        start=flags.numbers("--start", start) or None,
        tol=tol,
        max_iter=max_iter,
        seed=seed,
    )
    deliver(result, as_json, report, model)


def scan(
    table: flags.Table,
    target: Annotated[str | None, flags.column("Measure only the pairs with this column.")] = None,
    features: flags.Features = None,
    exclude: flags.Exclude = None,
    categorical: flags.Categorical = None,
    weights: flags.Weights = None,
    seed: flags.Seed = 0,
    report: flags.Report = None,
    as_json: flags.Json = False,
) -> None:
    """Find what depends on what, among all the columns.

    Example: unbend scan cars.csv --target mpg --report scan.html
    """
    check_outputs(table.paths, report)
    chosen = flags.chosen(table.names, features, exclude, categorical)
    deliver(unbend.scan(table, target, weights=weights, seed=seed, **chosen), as_json, report)
