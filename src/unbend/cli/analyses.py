"""The commands that analyse a table."""

from typing import TYPE_CHECKING, Any

import unbend
from unbend.cli import flags
from unbend.cli.command import command
from unbend.cli.flags import JSON, MODES, OUT, OUTPUTS, REPORT, REQUIRED, SEED, WEIGHTING, Flag
from unbend.cli.output import Outputs, print_text
from unbend.errors import InputError, listed

if TYPE_CHECKING:
    from unbend.reader.series import File

_TARGET = Flag("target", str, "Measure only the pairs with this column.", "COL")
_PAIRS = "Find pairs, at most N of them, or name them: a:b,c:d."
_FAMILY = "auto, continuous, binary, categorical, ordinal, count or hurdle."
_ALONG = "The column along the curve; for a law, any number: a,b."
_BOUNDS = "Its bounds; either may be left out."
_ALPHA = "The prior's precision: a number, 0 for least squares, or auto."
_OBSERVED = (
    Flag("trials", str, "The target counts successes out of this column.", "COL"),
    Flag("event", str, "True where the target was seen, false where it is a lower bound.", "COL"),
    Flag("below_limit", str, "True where the target is only an upper bound.", "COL"),
)


@command(_TARGET, *flags.COLUMNS, *WEIGHTING, SEED, REPORT, JSON)
def scan(table: "File", outputs: Outputs, **options: Any) -> None:
    """Find what depends on what, among all the columns.

    Example: unbend scan cars.csv --target mpg --report scan.html
    """
    outputs.deliver(unbend.scan(table, **options))


@command(
    Flag("x", str, "One column.", "COL"),
    Flag("y", str, "The other.", "COL"),
    Flag("counts", bool, "FILE is a table of counts, with its rows named first.", default=False),
    MODES,
    flags.CATEGORICAL,
    *WEIGHTING,
    Flag("method", str, "auto, svd, power or ace.", default="auto"),
    Flag("start", str, "f to iterate from.", "F1,F2", "", flags.numbers),
    Flag("tol", float, "An iteration stops at a step this small.", default=1e-12),
    Flag("max_iter", int, "Or after so many steps.", default=10_000),
    SEED,
    *OUTPUTS,
)
def corr(table: "File", outputs: Outputs, counts: bool, **options: Any) -> None:
    """Measure how strongly two columns depend on each other, in any shape.

    Example: unbend corr cars.csv --x weight --y origin --report pair.html
    """
    x, y, levels = options["x"], options["y"], options["categorical"]
    if (x is None, y is None) != (counts, counts):
        raise InputError("Give both --x and --y, or else --counts for a table of counts.")
    table.require(levels)
    options["counts" if counts else "data"] = table
    options |= {"categorical": (x in levels, y in levels), "start": options["start"] or None}
    outputs.deliver(unbend.maximal_correlation(**options))


@command(
    flags.TARGET,
    *flags.ADDITIVE,
    Flag("time", str, "Rows follow each other by this date or number.", "COL"),
    Flag("family", str, _FAMILY, default="auto"),
    *_OBSERVED,
    Flag("exposure", str, "The mean count or cost is proportional to this column.", "COL"),
    Flag("response", str, "The target's scale: auto, identity or log.", default="auto"),
    Flag("interactions", list[str], _PAIRS, "auto|N|A:B", parse=flags.interactions),
    Flag("spread", bool, "Let the noise's size vary with the columns.", default=True),
    Flag("heavy_tails", bool, "Keep outliers from bending the curves.", default=True),
    Flag("remainder", bool, "Also learn what the sum of curves leaves.", default=False),
    SEED,
    *OUTPUTS,
)
def fit(table: "File", outputs: Outputs, **options: Any) -> None:
    """Find each column's effect, and a model that predicts with intervals.

    Example: unbend fit cars.csv --target mpg --model cars.unbend --report cars.html
    """
    outputs.deliver(unbend.fit(table, **options))


@command(flags.TARGET, MODES, *flags.ADDITIVE, SEED, OUT, *OUTPUTS)
def ace(table: "File", outputs: Outputs, **options: Any) -> None:
    """Find the transformations that make a relation straight.

    Example: unbend ace cars.csv --target mpg --out transformed.csv
    """
    result = unbend.ace(table, **options)
    if outputs.out:
        outputs.write_rows(table, result.transformed_columns(table))
    outputs.deliver(result)


@command(
    Flag("x", list[str], _ALONG, "COLS", REQUIRED, flags.split),
    Flag(
        "y",
        list[str],
        "The column to explain; or one for each curve: a,b,c.",
        "COLS",
        parse=flags.split,
    ),
    Flag("wide", bool, "Each other column is a curve.", default=False),
    Flag("degree", str, "A whole number, or auto.", "M", "auto", flags.auto_or_number),
    Flag("basis", str, "polynomial or spline.", default="polynomial"),
    Flag("intercept", bool, "Without one, y is 0 at x = 0.", default=True),
    Flag("alpha", str, _ALPHA, "A", "auto", flags.auto_or_number),
    Flag("beta", float, "The noise's precision.", "B"),
    flags.SIGMA,
    Flag("relative_sigma", bool, "Trust only the ratios of sigma.", default=False),
    *WEIGHTING,
    Flag("forgetting", float, "How much of its weight a row keeps a step.", default=1.0),
    Flag("mean", str, "The prior's mean.", "W0,W1", "0", flags.numbers),
    Flag("law", str, "A formula such as 'a*exp(-x/tau)', a name such as 4pl, auto or polynomial."),
    Flag("start", list[str], "A guess for a law's coefficient.", "NAME=1", parse=flags.guesses),
    Flag("bounds", list[str], _BOUNDS, "NAME=0:10", parse=flags.ranges),
    Flag("spread", bool | None, "Let the noise follow the mean.", parse=flags.auto_or_flag),
    Flag("heavy_tails", bool | None, "Set outliers aside.", parse=flags.auto_or_flag),
    Flag("family", str, "continuous, count or binary."),
    *_OBSERVED,
    Flag("by", str, "Fit a curve to each level of this column.", "COL"),
    Flag(
        "shared",
        list[str],
        "The coefficients that those have in common.",
        "NAMES",
        parse=flags.split,
    ),
    Flag("groups", str, "This column's levels are subjects from a population.", "COL"),
    Flag(
        "sigma_x",
        str,
        "The standard deviation of the error in x.",
        "COL|NUMBER",
        parse=flags.column_or_number,
    ),
    Flag("derive", list[str], "Add this quantity to the table, such as 'ec(90)'.", "FORMULA"),
    flags.LEVEL,
    flags.TABLE,
    *OUTPUTS,
)
def curve(table: "File", outputs: Outputs, wide: bool, level: float, **options: Any) -> None:
    """Fit a polynomial, a spline or a law, with its errors; or one law to many curves.

    Example: unbend curve standards.csv --x concentration --y signal --model assay.unbend
    """
    derived = options.pop("derive") or []
    if wide == bool(options["y"]):
        raise InputError("Give --y, or else --wide for a table with a column for each curve.")
    if wide:
        used = [*options["x"], *(k for k in options.values() if isinstance(k, str))]
        options["y"] = [k for k in table.names if not (k in used or table.numbers_rows(k))]
        if labels := [k for k in options["y"] if table.kind(k) != "number"]:
            raise InputError(
                f"--wide takes each other column as a curve, and {listed(labels)} holds no "
                "numbers. "
                "Name the curves in --y instead."
            )
    fitted = unbend.fit_curve(data=table, **options)
    columns = fitted.table(*derived, level=level) if derived or outputs.out else {}
    if outputs.out:
        outputs.write_table(columns)
    outputs.deliver(fitted, {"table": columns} if columns else {})
    if not outputs.json:
        for quantity in derived:
            print_text(f"\n{fitted.derive(quantity, level=level)}")
