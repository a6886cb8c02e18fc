"""What `fit_curve` returns, and what its `invert` does."""

from typing import Any

import numpy as np

from unbend.answers import quantities
from unbend.answers.detection import Limits, is_calibration
from unbend.answers.inversion import Unknowns, check_one_input, invert
from unbend.arguments import tails, whole
from unbend.arrays import Floats
from unbend.bases.polynomial import Polynomial
from unbend.display.page import Page
from unbend.errors import InputError
from unbend.fitting.curves.kept import coef_interval
from unbend.fitting.curves.ranking import POLYNOMIAL
from unbend.fitting.curves.state import CurveState
from unbend.laws.along import Span
from unbend.laws.quantity import Quantity
from unbend.models.linear.model import LinearModel
from unbend.models.linear.quantities import Derived
from unbend.models.result import Result
from unbend.summaries.curve_pictures import inversion_page


class Inversion(Result):
    """For one reading each attribute is one answer, and for several it has one for each.

    Where x holds dates, so do the answers, and an unbounded end is NaT.

    Attributes:
        estimate: The root nearest the middle of the data, or NaN where there is none.
        lower, upper: The ends of the interval that holds the estimate.
        roots: Every x at which the curve equals the reading.
        intervals: Every (lower, upper) in which the true x may lie.
    """

    n_rows: int
    n_dropped: int
    warnings: list[str]
    remarks: list[str]

    def __init__(self, unknowns: Unknowns, alone: bool = False) -> None:
        self._unknowns, self.level, as_x = unknowns, unknowns.level, unknowns.as_x
        self.warnings, self.remarks = unknowns.warnings, unknowns.remarks
        self.n_dropped = int(np.isnan(unknowns.readings).sum())
        self.n_rows = len(unknowns.readings) - self.n_dropped
        roots = [as_x(roots) for roots, _ in unknowns.regions]
        intervals = [[(*as_x(ends),) for ends in its] for _, its in unknowns.regions]
        answers = [*map(as_x, unknowns.chosen), roots, intervals]
        answers = [answer[0] for answer in answers] if alone else answers
        self.estimate, self.lower, self.upper, self.roots, self.intervals = answers

    def _facts(self) -> dict[str, Any]:
        names = ("estimate", "lower", "upper", "roots", "intervals", "level")
        return {name: getattr(self, name) for name in names}

    def page(self) -> Page:
        return inversion_page(self._unknowns)


class Curve(LinearModel):
    """A polynomial, a spline or a law, with its posterior."""

    @property
    def law(self) -> str | None:
        """Its name or formula; "polynomial" if "auto" chose one; None if none was asked for."""
        if law := self.state.law:
            return law.name
        return POLYNOMIAL if self.state.kept and self.state.kept.law else None

    @property
    def family(self) -> str:
        """One of "continuous", "binary" and "count", as for a model from `fit`."""
        return self.state.family.name

    @property
    def law_probabilities(self) -> dict[str, float] | None:
        """Under law="auto", the probability of each law that was tried, the likeliest first."""
        kept = self.state.kept
        return dict(kept.probabilities) if kept and kept.probabilities else None

    @property
    def degree(self) -> int | None:
        """None for a spline or a law."""
        basis = self.state.posterior.basis
        return basis.degree if isinstance(basis, Polynomial) else None

    @property
    def degree_probabilities(self) -> Floats | None:
        """The probability of each degree tried, from 0 up. None for a spline or a law."""
        return None if self.degree is None else self.state.posterior.degree_probabilities

    def derive(self, quantity: str, *, level: float = 0.95) -> Derived:
        """Any formula of the coefficients, with its profile interval.

        Args:
            quantity: The formula. It may also use the curve's height `at(x)`, its `slope(x)`, the x
                `where(y)` it has a height, its `area(a, b)`, the x at which it has gone
                `ec(percent)` of its way, and `peak_x` and `peak_y`.
            level: The probability that the interval holds the true value.

        Example:
            >>> import unbend
            >>> decay = unbend.fit_curve(range(6), [8, 4.1, 2, 1, 0.5, 0.2], law="a*exp(-k*x)")
            >>> print(decay.derive("log(2)/k"))
            log(2)/k = 1.008 (95% interval: 0.976 to 1.040)
        """
        tails(level)
        asked = [self._quantity(quantity)]
        found = quantities.of_curve(self.state, asked, level)
        (note,) = quantities.judged(found, asked, self.state.law, self.state.features.names[0])[1]
        estimate, lower, upper = (float(column[0, 0]) for column in found[:3])
        return Derived(estimate, lower, upper, note, quantity, level)

    def table(self, *more: str, level: float = 0.95) -> dict[str, Any]:
        """The coefficients and any `more` quantities, as a dict of columns with one row.

        Each c has "c_lower" and "c_upper". It is NaN where the data do not determine it, and "note"
        then says why.

        Example:
            >>> import unbend
            >>> decay = unbend.fit_curve(range(6), [8, 4.1, 2, 1, 0.5, 0.2], law="a*exp(-k*x)")
            >>> decay.table("area(0, inf)")["area(0, inf)"].round(1)
            array([11.7])
        """
        tails(level)
        state = self.state
        texts = dict.fromkeys([*quantities.usual(self.coef_names, state.law), *more])
        asked = [*map(self._quantity, texts)]
        found = quantities.of_curve(state, asked, level)
        estimates, notes = quantities.judged(found, asked, state.law, state.features.names[0])
        rest = {"n_rows": np.array([self.n_rows]), "note": np.array(notes, object)}
        return quantities.columns(found, estimates, asked) | rest

    def calibrations(self, columns: list[str]) -> tuple[CurveState, None]:
        """Return what `invert_table` reads from."""
        return self.state, None

    def _quantity(self, given: Any) -> Quantity:
        state = self.state
        along = Span.of(np.array(state.features.expand(state.sample.x))).along if state.law else 0
        return Quantity.of(given, self.coef_names, state.law, along)

    def invert(
        self,
        y: Any,
        *,
        column: str | None = None,
        given: Any = None,
        replicates: Any = 1,
        level: float = 0.95,
        sigma: Any = None,
    ) -> Any:
        """From readings back to x: the roots of mean(x) = y, and the x that could have given y.

        Args:
            y: Each unknown's mean reading.
            column, given: For a law of several columns: the one to read back, and a table of the
                others.
            replicates: How many readings each mean is of.
            level: The probability that an interval holds the true x.
            sigma: The standard deviation of one reading, if it is not the model's own.

        Example:
            >>> import unbend
            >>> curve = unbend.fit_curve([0, 1, 2, 3, 4], [0.1, 2.0, 3.9, 6.1, 7.9], degree=1)
            >>> unknown = curve.invert(5.0, replicates=3)
            >>> print(f"{unknown.estimate:.2f} ({unknown.lower:.2f} to {unknown.upper:.2f})")
            2.51 (2.39 to 2.63)
        """
        if column is not None and not (
            self.state.has_one_input and column == self.state.features.names[0]
        ):
            if sigma is not None or np.any(np.not_equal(replicates, 1)):
                raise InputError(
                    "`replicates` and `sigma` are for a curve in one column. Leave them out."
                )
            return super().invert(y, column=column, given=given, level=level)
        return Inversion(invert(self.state, y, replicates, level, sigma), np.ndim(y) == 0)

    def detection_limits(self, level: float = 0.95, replicates: int = 1) -> dict[str, float]:
        """The least x that a calibration can tell from 0, after DIN 32645 and Massart et al.

        With s(x) the standard error of an x that is read back, and t Student's quantile:
        "decision" is t s(0), which a blank stays under with probability `level`; "detection" is
        where x - t s(x) reaches that; and "quantitation" is where the interval is ± x / 3.
        A limit that lies past the standards is NaN.

        Args:
            level: The probability of each of those.
            replicates: How many readings of an unknown will be averaged.

        Example:
            >>> import unbend
            >>> curve = unbend.fit_curve([0, 1, 2, 3, 4], [0.1, 2.0, 3.9, 6.1, 7.9], degree=1)
            >>> {name: round(x, 1) for name, x in curve.detection_limits().items()}
            {'decision': 0.2, 'detection': 0.3, 'quantitation': 0.6}
        """
        tails(level)
        replicates, state = whole("replicates", replicates, 1), self.state
        state.require_noise()
        check_one_input(state, "`detection_limits`")
        blank, top = state.posterior.curve([np.r_[0, state.ranges[1, :1].clip(0)]])
        if not abs(top - blank) > 0 or state.schema.variables[0].kind != "number":
            raise InputError(
                "Detection limits need an x that is an amount, and a curve that is defined at 0 "
                "and then rises or falls. Fit such a curve to standards that include a blank."
            )
        return Limits(state, level, replicates).solved()

    def _facts(self) -> dict[str, Any]:
        if self.state.why_unsolved:
            return super()._facts()
        names = "family", "degree", "degree_probabilities", "law", "law_probabilities"
        return (
            super()._facts()
            | {name: getattr(self, name) for name in names}
            | {
                "coef_interval": coef_interval(self.state, 0.95),
                "detection_limits": self.detection_limits() if is_calibration(self.state) else None,
            }
        )
