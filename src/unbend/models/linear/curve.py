"""What `fit_curve` returns, and what its `invert` does."""

from typing import Any

import numpy as np

from unbend.answers.detection import Limits, is_calibration
from unbend.answers.inversion import Unknowns, invert
from unbend.arguments import tails, whole
from unbend.arrays import Floats
from unbend.bases.polynomial import Polynomial
from unbend.curves.law import LawFit
from unbend.curves.prediction import coef_interval
from unbend.curves.ranking import POLYNOMIAL
from unbend.display.page import Page
from unbend.errors import InputError
from unbend.models.linear.model import LinearModel
from unbend.models.result import Result, jsonable
from unbend.summaries.curve import inversion_page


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
        answers = [each[0] for each in answers] if alone else answers
        self.estimate, self.lower, self.upper, self.roots, self.intervals = answers

    def _facts(self) -> dict[str, Any]:
        names = ("estimate", "lower", "upper", "roots", "intervals", "level")
        return {name: getattr(self, name) for name in names}

    def page(self) -> Page:
        return inversion_page(self._unknowns)


class Curve(LinearModel):
    """A polynomial, a spline or a law in one variable, with its posterior."""

    @property
    def law(self) -> str | None:
        """Its name or formula; "polynomial" if "auto" chose one; None if none was asked for."""
        fit, kept = self.regression.fit, self.regression.kept
        return (
            fit.law.name if isinstance(fit, LawFit) else POLYNOMIAL if kept and kept.law else None
        )

    @property
    def law_probabilities(self) -> dict[str, float] | None:
        """Under law="auto", the probability of each law that was tried, the likeliest first."""
        kept = self.regression.kept
        return dict(kept.probabilities) if kept and kept.probabilities else None

    @property
    def degree(self) -> int | None:
        """None for a spline or a law."""
        basis = self.regression.fit.basis
        return basis.degree if isinstance(basis, Polynomial) else None

    @property
    def degree_probabilities(self) -> Floats | None:
        """The probability of each degree tried, from 0 up. None for a spline or a law."""
        return None if self.degree is None else self.regression.fit.degree_probabilities

    def invert(
        self, y: Any, *, replicates: Any = 1, level: float = 0.95, sigma: Any = None
    ) -> Inversion:
        """From readings back to x: the roots of mean(x) = y, and the x that could have given y.

        Args:
            y: Each unknown's mean reading.
            replicates: How many readings each mean is of.
            level: The probability that an interval holds the true x.
            sigma: The standard deviation of one reading, if it is not the model's own.

        Example:
            >>> import unbend
            >>> curve = unbend.fit_curve([0, 1, 2, 3, 4], [0.1, 2.0, 3.9, 6.1, 7.9], degree=1)
            >>> found = curve.invert(5.0, replicates=3)
            >>> print(f"{found.estimate:.2f} ({found.lower:.2f} to {found.upper:.2f})")
            2.51 (2.39 to 2.63)
        """
        return Inversion(invert(self.regression, y, replicates, level, sigma), np.ndim(y) == 0)

    def detection_limits(self, level: float = 0.95, replicates: int = 1) -> dict[str, float]:
        """The least x that a calibration can tell from 0, as in ISO 11843 and DIN 32645.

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
        replicates, regression = whole("replicates", replicates, 1), self.regression
        regression.require_noise()
        blank, top = regression.fit.alone([np.r_[0, regression.statistics.high.clip(0)]])[0]
        if not abs(top - blank) > 0 or regression.design.schema.variables[0].kind != "number":
            raise InputError(
                "Detection limits need an x that is an amount, and a curve that is defined at 0 "
                "and then rises or falls. Fit such a curve to standards that include a blank."
            )
        return Limits(regression, level, replicates, regression.typical_sigma).solved()

    def to_dict(self) -> dict[str, Any]:
        facts, regression = super().to_dict(), self.regression
        if "coef" not in facts:
            return facts
        return facts | dict(
            jsonable(
                {
                    "law": self.law,
                    "law_probabilities": self.law_probabilities,
                    "coef_interval": coef_interval(regression, 0.95),
                    "detection_limits": self.detection_limits()
                    if is_calibration(regression)
                    else None,
                }
            )
        )

    def _facts(self) -> dict[str, Any]:
        facts = super()._facts()
        if "coef" in facts:
            facts |= {"degree": self.degree, "degree_probabilities": self.degree_probabilities}
        return facts
