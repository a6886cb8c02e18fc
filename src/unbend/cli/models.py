"""The commands that use a saved model."""

from collections.abc import Iterator
from typing import Annotated, Any

from typer import Option

import unbend
from unbend.cli import flags
from unbend.cli.output import check_outputs, deliver, print_json, write_rows
from unbend.errors import InputError


def predict(
    model: flags.ModelFile,
    table: flags.Table,
    level: flags.Level = 0.95,
    quantiles: Annotated[str, Option(metavar="0.1,0.9", help="Add these quantiles.")] = "",
    outside: Annotated[
        bool, Option("--outside", help="Mark rows beyond the training data.")
    ] = False,
    sigma: flags.Sigma = None,
    out: flags.Out = None,
    as_json: flags.Json = False,
) -> None:
    """Predict each row of a file, with an interval, as CSV.

    Example: unbend predict cars.unbend new.csv --level 0.9 --out predicted.csv
    """
    check_outputs([model, *table.paths], out)
    fitted = load_model(model, "predict")
    wanted = flags.numbers("--quantiles", quantiles)
    marked = fitted.outside(table) if outside else None
    forecasts = fitted.forecasts(table, **_noise(fitted, sigma, table.names))
    chunks = _columns(fitted.target, forecasts, level, wanted, marked)
    if as_json:
        kept = list(chunks)
        print_json({name: [v for chunk in kept for v in chunk[name].tolist()] for name in kept[0]})
        chunks = iter(kept)
    if out or not as_json:
        write_rows(table, chunks, out)


def _columns(
    target: str, forecasts: Iterator[Any], level: float, quantiles: list[float], outside: Any
) -> Iterator[dict[str, Any]]:
    """What `predict` adds to each chunk of rows."""
    from unbend.arguments import probabilities, tails

    wanted = {"median": 0.5, **dict(zip(("lower", "upper"), tails(level), strict=True))}
    wanted |= {f"q{100 * q:.10g}": q for q in probabilities(quantiles)}
    first = 0
    for predicted in forecasts:
        found = zip(wanted, predicted.quantiles([*wanted.values()]).T, strict=True)
        columns = {"mean": predicted.mean(), **dict(found)}
        if outside is not None:
            columns["outside"] = outside[first : (first := first + len(predicted))]
        yield {f"{target}_{name}": own for name, own in (columns | predicted.columns()).items()}


def update(
    model: flags.ModelFile,
    table: flags.Table,
    weights: flags.Weights = None,
    sigma: flags.Sigma = None,
    to: Annotated[
        str | None, Option("--model", metavar="OUT", help="Save here, and leave MODEL as it is.")
    ] = None,
    report: flags.Report = None,
    as_json: flags.Json = False,
) -> None:
    """Teach a saved model more rows, and save it again.

    Example: unbend update cars.unbend more.csv
    """
    check_outputs(table.paths, to or model, report)
    check_outputs([model], report)
    fitted = load_model(model, "update")
    fitted.update(table, weights=weights, **_noise(fitted, sigma, table.names))
    deliver(fitted, as_json, report, to or model)


def load_model(path: str, verb: str) -> Any:
    model = unbend.load(path)
    if not hasattr(model, verb):
        makers = "`unbend curve`" if verb == "invert" else "`unbend fit` or `unbend curve`"
        raise InputError(f"{path} holds a result that cannot {verb}. Make a model with {makers}.")
    return model


def _noise(model: Any, sigma: str | None, known: list[str]) -> dict[str, Any]:
    if sigma is not None and not hasattr(model, "noise_sd"):
        raise InputError("--sigma is for curves and linear models. Leave it out for this one.")
    return {} if sigma is None else {"sigma": flags.column_or_number(sigma, known)}
