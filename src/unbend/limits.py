"""The sizes past which input is refused. docs/files.md states them."""

from unbend.errors import InputError

FEWEST_ROWS = 5  # in `fit` and `ace`: one for each fold
MOST_COLUMNS = 1_000  # predictors in one analysis
MOST_LEVELS = 5_000  # in one column of `fit`, `ace` or `scan`
MOST_CLASSES = 100  # of a target: each has a whole model of its own
MOST_GROUPS = 1_000_000  # that can have an effect each
MOST_GROUP_SUMS = 50_000_000  # groups times coefficients: 400 MB, of which a fit holds a few
MOST_SORTED = 2**25  # cells of a file that `time` will sort in memory: 270 MB
MOST_COEFFICIENTS = 8_000  # in one model: the solve grows with their cube
MOST_FEATURES = 2_000  # in `fit_linear`, with each level's indicator counted
MOST_DEGREE = 30
MOST_FORMULA = 1_000  # characters in a law
MOST_DEPTH = 100  # of nesting in a law
MOST_UNKNOWNS = 30  # coefficients in a law
MOST_KEPT = 10_000_000  # rows of a law, or of a curve with a spread: both hold all their rows
MOST_DRAWS = 10**8  # draws times rows, in one call of `simulate`: 800 MB
MOST_FACTORS = 30  # columns that `suggest` sets
MOST_RUNS = 1_000_000  # rows of its runs, or of its candidates
MOST_SUGGESTED = 1_000  # runs at a time
MOST_PAIR_LEVELS = 1_000_000  # on one side of `maximal_correlation`
MOST_PAIR_SLOTS = 2_500  # in a named interaction: levels by levels, or by 13 for a number


def check_coefficients(size: int) -> None:
    if size > MOST_COEFFICIENTS:
        raise InputError(
            f"The model would have {size:,} coefficients, and the limit is {MOST_COEFFICIENTS:,}. "
            "Exclude some columns, pool rare levels, or name fewer interactions."
        )


def check_classes(name: str, count: int) -> None:
    if count > MOST_CLASSES:
        raise InputError(
            f"The target {name!r} has {count:,} classes, and the limit is {MOST_CLASSES}. "
            "Pool the rare ones."
        )


def check_range(name: str, span: float) -> None:
    """Refuse a column whose sums of squares would overflow or underflow."""
    if span > 1e145 or 0 < span < 1e-145:
        raise InputError(
            f"The values of {name!r} span {span:.1e}, and the limits are 1e-145 and 1e145. Change "
            "their units, or take their log."
        )
