"""The one fitted model: target ~ family(η), where each η is a sum of terms, or a law."""

from dataclasses import dataclass

import numpy as np

from unbend.arrays import Encoded, Floats
from unbend.columns.labels import Label
from unbend.driver.family import Family
from unbend.driver.predictor import Etas
from unbend.frames.rows import Rows
from unbend.predictive.distribution import Distribution
from unbend.tables.familiar import Familiar
from unbend.tables.schema import Schema


@dataclass(frozen=True)
class FittedModel:
    """All that predictions, effects and exports need. It never changes."""

    schema: Schema
    family: Family
    eta: Etas
    rows: Rows  # some training rows: to draw, to average over, and to compare new ones with
    n_rows: int

    @property
    def classes(self) -> tuple[Label, ...]:
        return self.family.classes(self.schema.target)

    @property
    def familiar(self) -> Familiar | None:
        """What warns of a new combination of usual values, if the model does."""
        return None

    def parameters(self, x: Encoded) -> Floats:
        """Return the parameters of each row's distribution. Those of two chunks can be joined."""
        parameters = self.uncorrected(x)
        if (correction := self.family.correction) is None:
            return parameters
        return np.vstack([parameters, correction(x, self.of_uncorrected(parameters, ()), self.eta)])

    @property
    def n_parameters(self) -> int:
        return self.family.n_parameters + (self.family.correction is not None)

    def distribution(self, parameters: Floats, named: bool = True) -> Distribution:
        """Unless the classes are `named`, it knows them by their codes, as `Rows` do."""
        if self.family.correction is None:
            return self.of_uncorrected(parameters, self.classes if named else ())
        uncorrected = self.of_uncorrected(parameters[:-1], ())
        return uncorrected.with_mean(parameters[-1], self.family.correction.rescales)

    def uncorrected(self, x: Encoded) -> Floats:
        return self.family.parameters(x, self.eta)

    def of_uncorrected(self, parameters: Floats, classes: tuple[Label, ...]) -> Distribution:
        return self.family.distribution(parameters, self.eta, classes)

    @np.errstate(all="ignore")
    def predictive(self, x: Encoded) -> Distribution:
        return self.distribution(self.parameters(x), named=False)
