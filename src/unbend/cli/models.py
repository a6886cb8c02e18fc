"""The commands that use a saved model."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import unbend
from unbend.cli.command import command
from unbend.cli.flags import JSON, LEVEL, OUT, REPORT, REQUIRED, SIGMA, WEIGHTS, Flag
from unbend.cli.output import Outputs, print_json
from unbend.cli.parsing import numbers
from unbend.errors import InputError

if TYPE_CHECKING:
    from unbend.tables.files.series import File


@command(
    LEVEL,
    Flag("quantiles", str, "Add these quantiles.", "0.1,0.9", "", numbers),
    Flag("outside", bool, "Mark rows beyond the training data.", default=False),
    SIGMA,
    OUT,
    JSON,
)
def predict(
    table: "File", outputs: Outputs, saved: str, outside: bool, sigma: Any, **wanted: Any
) -> None:
    """Predict each row of a file, with an interval, as CSV.

    Example: unbend predict cars.unbend new.csv --level 0.9 --out predicted.csv
    """
    fitted = _load(saved, "predict")
    marked = fitted.outside(table) if outside else None
    forecasts = fitted.forecasts(table, **_noise(fitted, sigma))
    chunks = _columns(fitted.target, forecasts, outside=marked, **wanted)
    if outputs.json:
        kept = list(chunks)
        print_json({name: [v for chunk in kept for v in chunk[name].tolist()] for name in kept[0]})
        chunks = iter(kept)
    outputs.write_rows(table, chunks)


def _columns(
    target: str, forecasts: Iterator[Any], level: float, quantiles: list[float], outside: Any
) -> Iterator[dict[str, Any]]:
    """What `predict` adds to each chunk of rows."""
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
        yield {f"{target}_{name}": own for name, own in (columns | predicted.columns()).items()}
    if outside is not None and first != len(outside):
        raise InputError("The input changed while it was read. Run the command again.")


@command(
    WEIGHTS, SIGMA, Flag("model", str, "Save here, and leave MODEL as it is.", "OUT"), REPORT, JSON
)
def update(table: "File", outputs: Outputs, saved: str, weights: str | None, sigma: Any) -> None:
    """Teach a saved model more rows, and save it again.

    Example: unbend update cars.unbend more.csv
    """
    fitted = _load(saved, "update")
    fitted.update(table, weights=weights, **_noise(fitted, sigma))
    outputs.deliver(fitted)


@command(
    Flag("y", str, "The readings.", "COL", REQUIRED),
    Flag("by", str, "Rows that share this are replicates.", "COL"),
    Flag("replicates", int, "How many readings each row is the mean of.", default=1),
    SIGMA,
    LEVEL,
    OUT,
    REPORT,
    JSON,
)
def invert(table: "File", outputs: Outputs, saved: str, **given: Any) -> None:
    """Go from readings back to x, with an interval, as CSV.

    Example: unbend invert assay.unbend samples.csv --y signal --by sample
    """
    from unbend.curves.inversion import invert_table
    from unbend.models.linear.curve import Inversion

    fitted = _load(saved, "invert").regression
    by, repeats = given["by"], given.pop("replicates")
    unknowns, samples, columns = invert_table(fitted, table, repeats=repeats, **given)
    if outputs.report:
        Inversion(unknowns).report(outputs.report)
    if outputs.json:
        print_json(Inversion(unknowns).to_dict() | ({"samples": samples} if by else {}))
    if by:
        outputs.write_rows(None, [samples | columns])
    else:
        outputs.write_rows(table, [columns])


def _load(path: str, verb: str) -> Any:
    model = unbend.load(path)
    if not hasattr(model, verb):
        makers = "`unbend curve`" if verb == "invert" else "`unbend fit` or `unbend curve`"
        raise InputError(f"{path} holds a result that cannot {verb}. Make a model with {makers}.")
    return model


def _noise(model: Any, sigma: str | float | None) -> dict[str, Any]:
    if sigma is not None and not hasattr(model, "noise_sd"):
        raise InputError("--sigma is for curves and linear models. Leave it out for this one.")
    return {} if sigma is None else {"sigma": sigma}
