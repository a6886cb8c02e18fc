"""The commands that use a saved model."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import unbend
from unbend.cli.command import Saved, command
from unbend.cli.flags import (
    JSON,
    LEVEL,
    OUT,
    REPORT,
    REQUIRED,
    ROWS,
    SIGMA,
    TABLE,
    WEIGHTS,
    Flag,
    numbers,
)
from unbend.cli.output import Outputs, print_json, print_text
from unbend.errors import InputError

if TYPE_CHECKING:
    from unbend.reader.series import File

_OUTSIDE = Flag("outside", bool, "Mark rows beyond the training data.", default=False)
_OF_CLASS = Flag("of_class", str, "The class whose probability it is about.", "CLASS")
_Column = Annotated[str, Argument(metavar="COL", help="A predictor.")]
_Ends = Annotated[list[str] | None, Argument(metavar="[START END]", help="Two of its values.")]
_Level = Annotated[float, Option(help=LEVEL.help)]
_Json = Annotated[bool, Option("--json", help=JSON.help)]
_FORMULA = "A formula in the coefficients, such as 'log(2)/rate', 'ec(90)' or 'area(0, 24)'."
_MAKERS = {
    "derive": "`unbend curve`",
    "compare": "`unbend curve --by`",
    **dict.fromkeys(["explain", "estimate", "simulate"], "`unbend fit`"),
}


@command(
    LEVEL,
    Flag("quantiles", str, "Add these quantiles.", "0.1,0.9", "", numbers),
    _OUTSIDE,
    Flag("joint", bool, "Mark new combinations of usual values too.", default=False),
    Flag("explain", bool, "Add each column's share of the prediction.", default=False),
    _OF_CLASS,
    SIGMA,
    OUT,
    JSON,
)
def predict(table: "File", outputs: Outputs, saved: Saved, sigma: Any, **wanted: Any) -> None:
    """Predict each row of a file, with an interval, as CSV.

    Example: unbend predict cars.unbend new.csv --level 0.9 --out predicted.csv
    """
    outside, joint, explain, of_class = map(wanted.pop, ["outside", "joint", "explain", "of_class"])
    if of_class is not None and not explain:
        raise InputError("--of-class says which probability to explain. Give --explain too.")
    fitted = load_for(saved, "explain" if explain else "predict")
    marked = fitted.outside(table, joint=joint) if outside or joint else None
    forecasts = fitted.forecasts(table, **_noise(fitted, sigma))
    chunks = _columns(fitted.target, forecasts, outside=marked, **wanted)
    if explain:
        both = zip(chunks, fitted.explanations(table, of_class), strict=True)
        chunks = (columns | _shares(fitted.target, why) for columns, why in both)
    if outputs.json:
        kept = list(chunks)
        print_json({name: [v for chunk in kept for v in chunk[name].tolist()] for name in kept[0]})
        chunks = iter(kept)
    outputs.write_rows(table, chunks)


@command(
    Flag("quantile", float, "Estimate this quantile, and not the mean.", "0.1"),
    LEVEL,
    _OF_CLASS,
    OUT,
    JSON,
)
def estimate(table: "File", outputs: Outputs, saved: Saved, **given: Any) -> None:
    """Estimate each row's mean or quantile, with an interval for its true value, as CSV.

    Example: unbend estimate motors.unbend new.csv --quantile 0.1
    """
    fitted = load_for(saved, "estimate")
    result = fitted.estimate(table, **given)
    if outputs.json:
        print_json(result.to_dict())
    names = "estimate", "lower", "upper"
    outputs.write_rows(table, [{f"{fitted.target}_{k}": getattr(result, k) for k in names}])


@command(
    Flag("size", int, "How many draws.", default=1),
    Flag("seed", int, "Makes the draws repeat."),
    OUT,
    JSON,
)
def simulate(table: "File", outputs: Outputs, saved: Saved, size: int, seed: int | None) -> None:
    """Draw the target in all the rows of a file together, with a column for each draw, as CSV.

    Example: unbend simulate load.unbend next_month.csv --size 1000 --out draws.csv
    """
    from unbend.arguments import whole

    fitted = load_for(saved, "simulate")
    draws = fitted.simulate(table, size, None if seed is None else whole("seed", seed))
    columns = {f"{fitted.target}_{k}": draw for k, draw in enumerate(draws, 1)}
    if outputs.json:
        print_json({name: draw.tolist() for name, draw in columns.items()})
    outputs.write_rows(table, [columns])


def _shares(target: str, why: Any) -> dict[str, Any]:
    shares = {f"{target}_by_{name}": values for name, values in why.terms.items()}
    return {f"{target}_baseline": why.baseline + 0 * next(iter(shares.values()))} | shares


def _columns(
    target: str, forecasts: Iterator[Any], level: float, quantiles: list[float], outside: Any
) -> Iterator[dict[str, Any]]:
    """Yield the columns that `predict` adds to each chunk of rows."""
    from unbend.arguments import probabilities, tails

    wanted = {"median": 0.5, **dict(zip(("lower", "upper"), tails(level), strict=True))}
    wanted |= {f"q{100 * q:.10g}": q for q in probabilities(quantiles)}
    first = 0
    for predicted in forecasts:
        columns = predicted.summary(wanted)
        if outside is not None:
            columns["outside"] = outside[first : (first := first + len(predicted))]
            if first > len(outside):
                break
        columns |= predicted.columns()
        yield {f"{target}_{name}": values for name, values in columns.items()}
    if outside is not None and first != len(outside):
        raise InputError("The input changed while it was read. Run the command again.")


@command(
    WEIGHTS,
    SIGMA,
    Flag("model", str, "Save here, and leave MODEL as it is.", "OUT"),
    ROWS,
    REPORT,
    JSON,
)
def update(table: "File", outputs: Outputs, saved: Saved, weights: str | None, sigma: Any) -> None:
    """Teach a saved model more rows, and save it again.

    Example: unbend update cars.unbend more.csv
    """
    fitted = load_for(saved, "update")
    fitted.update(table, weights=weights, **_noise(fitted, sigma))
    outputs.deliver(fitted)


@command(
    Flag("y", str, "The readings.", "COL", REQUIRED),
    Flag("column", str, "The predictor to read back. FILE then has the others.", "COL"),
    Flag("by", str, "Rows that share this are replicates.", "COL"),
    Flag("replicates", int, "How many readings each row is the mean of.", default=1),
    SIGMA,
    LEVEL,
    OUT,
    REPORT,
    JSON,
)
def invert(table: "File", outputs: Outputs, saved: Saved, **given: Any) -> None:
    """Go from readings back to x, with an interval, as CSV.

    Example: unbend invert assay.unbend samples.csv --y signal --by sample
    """
    from unbend.answers.inversion import invert_table
    from unbend.models.linear.curve import Inversion

    fitted, column = load_for(saved, "invert"), given.pop("column")
    if column or not hasattr(fitted, "calibrations"):
        _read_back(fitted, table, outputs, column, **given)
        return
    curve, among = fitted.calibrations(table.names)
    repeats = given.pop("replicates")
    unknowns, samples, columns = invert_table(curve, table, repeats=repeats, among=among, **given)
    if outputs.report:
        Inversion(unknowns).report(outputs.report)
    if outputs.json:
        print_json(Inversion(unknowns).to_dict() | ({"samples": samples} if samples else {}))
    if samples:
        outputs.write_rows(None, [samples | columns])
    else:
        outputs.write_rows(table, [columns])


def _read_back(
    fitted: Any,
    table: "File",
    outputs: Outputs,
    column: str | None,
    y: str,
    level: float,
    **more: Any,
) -> None:
    from unbend.tables.source import Source

    if (
        not column
        or more != {"by": None, "replicates": 1, "sigma": None}
        or hasattr(fitted, "levels")
    ):
        raise InputError(
            "A model of several columns needs --column, the one to read back. --by, --replicates "
            "and --sigma are for curves in one column, which need no --column."
        )
    readings = Source(table, {y: "number"}).gathered()[y].values
    found = fitted.invert(readings, column=column, given=table, level=level)
    if outputs.report:
        found.report(outputs.report)
    if outputs.json:
        print_json(found.to_dict())
    answers = {f"{column}_{name}": getattr(found, name) for name in ("estimate", "lower", "upper")}
    outputs.write_rows(
        table, [answers | {f"{column}_note": getattr(found, "notes", [""] * len(readings))}]
    )


@command(
    Flag("ratio", bool, "Give the change as a ratio.", default=False),
    Flag("points", int, "How many values the profile has.", default=50),
    LEVEL,
    _OF_CLASS,
    OUT,
    JSON,
    file_flag=Flag("data", str, "Average over this file, and not the training rows.", "FILE"),
)
def effect(
    table: "File | None",
    outputs: Outputs,
    saved: Saved,
    column: _Column,
    ends: _Ends = None,
    **given: Any,
) -> None:
    """Say how much the prediction changes between two values of a column.

    With no values, give the average prediction all along the column, as CSV.

    Example: unbend effect cars.unbend weight 2000 3000
    """
    fitted, ratio, points = load_for(saved, "effect"), given.pop("ratio"), given.pop("points")
    if len(ends or ()) != 2 and (ends or ratio):
        raise InputError(f"Give two values of {column!r}, or none and no --ratio for its profile.")
    if ends:
        answer = fitted.effect(column, *ends, ratio=ratio, data=table, **given)
        columns = {name: [value] for name, value in answer.to_dict().items()}
    else:
        answer = columns = fitted.profile(column, points=points, data=table, **given)
        if columns[column].dtype == object:
            columns = columns | {column: [k if k is None else str(k) for k in columns[column]]}
    if outputs.json:
        print_json(answer.to_dict() if ends else answer)
    if outputs.out or not ends:
        outputs.write_rows(None, [columns])
    elif not outputs.json:
        print_text(str(answer))


def derive(
    saved: Saved,
    quantities: Annotated[list[str] | None, Argument(metavar="[FORMULA]...", help=_FORMULA)] = None,
    level: _Level = LEVEL.default,
    out: Annotated[str | None, Option(metavar=TABLE.metavar, help=TABLE.help)] = None,
    json: _Json = False,
) -> None:
    """List a saved curve's coefficients and any quantities, with a row for each curve, as CSV.

    Example: unbend derive plate.unbend 'ec(90)' 'area(0, 10)' --out potencies.xlsx
    """
    (outputs := Outputs(out, None, None, json, None)).check([], saved, True)
    columns = load_for(saved, "derive").table(*quantities or (), level=level)
    if json:
        print_json(columns)
    outputs.write_table(columns)


def compare(
    saved: Saved,
    quantity: Annotated[str, Argument(metavar="FORMULA", help=_FORMULA)],
    first: Annotated[str, Argument(metavar="A", help="A curve's label.")],
    second: Annotated[str, Argument(metavar="B", help="Another.")],
    ratio: Annotated[bool, Option("--ratio", help="Give B over A, and not B less A.")] = False,
    level: _Level = LEVEL.default,
    json: _Json = False,
) -> None:
    """Compare a quantity on two of many curves, with an interval and a p-value.

    Example: unbend compare lots.unbend ec50 reference test --ratio
    """
    answer = load_for(saved, "compare").compare(quantity, first, second, ratio=ratio, level=level)
    if json:
        print_json(answer.to_dict())
    else:
        print_text(str(answer))


def export(
    saved: Saved,
    out: Annotated[str, Argument(metavar="OUT", help="An .xlsx, an .sql or a .py file.")],
    level: _Level = LEVEL.default,
    table: Annotated[str, Option(metavar="NAME", help="The table that SQL reads.")] = "data",
    outside: Annotated[bool, Option("--outside/--no-outside", help=_OUTSIDE.help)] = True,
    dialect: Annotated[
        str | None, Option(metavar="NAME", help="postgres, duckdb or sqlite.")
    ] = None,
) -> None:
    """Write a saved model as a workbook, as SQL or as Python.

    Example: unbend export cars.unbend cars.xlsx
    """
    if Path(out).expanduser().resolve() == Path(saved).expanduser().resolve():
        raise InputError(f"Writing {out} would replace the model. Name another file.")
    load_for(saved, "export").export(
        out, level=level, table=table, outside=outside, dialect=dialect
    )


def load_for(path: str, verb: str) -> Any:
    model = unbend.load(path)
    if not hasattr(model, verb):
        makers = _MAKERS.get(verb, "`unbend fit` or `unbend curve`")
        does = "give an effect" if verb == "effect" else verb
        raise InputError(f"{path} holds a result that cannot {does}. Make a model with {makers}.")
    return model


def _noise(model: Any, sigma: str | float | None) -> dict[str, Any]:
    if sigma is not None and not hasattr(model, "noise_sd"):
        raise InputError("--sigma is for curves and linear models. Leave it out for this one.")
    return {} if sigma is None else {"sigma": sigma}
