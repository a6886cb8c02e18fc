"""`unbend curve` and `unbend invert`."""

from typing import Annotated, Any

from typer import Option

import unbend
from unbend.cli import flags
from unbend.cli.models import load_model
from unbend.cli.output import check_outputs, deliver, print_json, write_rows


def curve(
    table: flags.Table,
    x: Annotated[str, flags.column("The column along the curve.", "--x")],
    y: Annotated[str, flags.column("The column to explain.", "--y")],
    degree: Annotated[str, Option(metavar="M", help="A whole number, or auto.")] = "auto",
    basis: Annotated[str, Option(help="polynomial or spline.")] = "polynomial",
    intercept: Annotated[bool, Option(help="Without one, y is 0 at x = 0.")] = True,
    alpha: Annotated[
        str,
        Option(metavar="A", help="The prior's precision: a number, 0 for least squares, or auto."),
    ] = "auto",
    beta: Annotated[float | None, Option(metavar="B", help="The noise's precision.")] = None,
    sigma: flags.Sigma = None,
    relative_sigma: Annotated[
        bool, Option("--relative-sigma", help="Trust only the ratios of sigma.")
    ] = False,
    weights: flags.Weights = None,
    forgetting: Annotated[float, Option(help="How much of its weight a row keeps a step.")] = 1.0,
    mean: Annotated[str, Option(metavar="W0,W1", help="The prior's mean.")] = "0",
    model: flags.ModelOut = None,
    report: flags.Report = None,
    as_json: flags.Json = False,
) -> None:
    """Fit a curve, with its errors and the degree that the evidence favours.

    Example: unbend curve standards.csv --x concentration --y signal --model assay.unbend
    """
    check_outputs(table.paths, model, report)
    result = unbend.fit_curve(
        x,
        y,
        data=table,
        degree=flags.auto_or("--degree", degree),
        basis=basis,
        intercept=intercept,
        alpha=flags.auto_or("--alpha", alpha),
        beta=beta,
        sigma=flags.column_or_number(sigma, table.names),
        relative_sigma=relative_sigma,
        weights=weights,
        forgetting=forgetting,
        mean=flags.numbers("--mean", mean),
    )
    deliver(result, as_json, report, model)


def invert(
    model: flags.ModelFile,
    table: flags.Table,
    y: Annotated[str, flags.column("The readings.", "--y")],
    by: Annotated[str | None, flags.column("Rows that share this are replicates.")] = None,
    replicates: Annotated[int, Option(help="How many readings each row is the mean of.")] = 1,
    sigma: flags.Sigma = None,
    level: flags.Level = 0.95,
    out: flags.Out = None,
    report: flags.Report = None,
    as_json: flags.Json = False,
) -> None:
    """Go from readings back to x, with an interval, as CSV.

    Example: unbend invert assay.unbend samples.csv --y signal --by sample
    """
    from unbend.curves.inversion import invert_table
    from unbend.models.linear.curve import Inversion

    check_outputs([model, *table.paths], out, report)
    fitted = load_model(model, "invert").regression
    noise: Any = flags.column_or_number(sigma, table.names)
    unknowns, samples, columns = invert_table(fitted, table, y, by, replicates, level, noise)
    if report:
        Inversion(unknowns).report(report)
    if as_json:
        print_json(Inversion(unknowns).to_dict() | ({"samples": samples} if by else {}))
    if by and (out or not as_json):
        write_rows(None, [samples | columns], out)
    elif out or not as_json:
        write_rows(table, [columns], out)
