"""How the model did on rows that it had not seen."""

from dataclasses import dataclass
from typing import Self

from unbend.models.distribution import Predictive
from unbend.models.scores import Scores
from unbend.models.shapes.rows import Rows

LEVEL = 0.9


@dataclass(frozen=True)
class Checks:
    scores: dict[str, float]
    n_rows: int  # those that the model had when it was checked

    @classmethod
    def of(cls, rows: Rows, predicted: Predictive, n_rows: int) -> Self:
        return cls(Scores.of(predicted, rows.y, rows.repeats, LEVEL).value(), n_rows)
