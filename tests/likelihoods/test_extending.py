"""A new likelihood or kind of term is one class and its place in a list, and nothing else."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from support import correlation, mixed

import unbend
from unbend.bases.response import LOG
from unbend.bases.spline import Spline
from unbend.driver.likelihood import Scale
from unbend.likelihoods import FAMILIES
from unbend.likelihoods.glm import Derivatives, Glm
from unbend.predictive.distribution import Distribution
from unbend.terms import KINDS, MAIN_EFFECTS
from unbend.terms.spline import SplineTerm


@dataclass
class Counts(Distribution):
    rate: np.ndarray

    def __len__(self):
        return len(self.rate)

    def mean(self):
        return self.rate

    var = mean

    def ppf(self, q):
        return stats.poisson.ppf(q, self.rate)

    def cdf(self, y):
        return stats.poisson.cdf(y, self.rate)

    def logpdf(self, y):
        return stats.poisson.logpmf(y, self.rate)

    def residuals(self, y):
        return (y - self.rate) / self.std()


@dataclass(frozen=True)
class Poisson(Glm):
    name, link = "poisson", LOG

    def derivatives(self, rows, eta):
        rate = np.exp(eta)
        return Derivatives(rows.y * eta - rate, rows.y - rate, rate)

    def scale(self, part):
        return Scale(1.0)

    def distribution(self, parameters, eta, classes=()):
        return Counts(np.exp(parameters[0]))


class Rough(SplineTerm):
    kind = "rough"

    @classmethod
    def suits(cls, column):
        return column.variable.name == "a"

    @classmethod
    def basis(cls, column, intervals, main):
        return Spline(np.linspace(*column.values[[0, -1]], 2 * intervals), extends=main)


def test_a_poisson_likelihood_and_a_new_term_get_all_that_a_model_has(monkeypatch, tmp_path):
    data = mixed(3000)
    rate = np.exp(1 + np.sin(2 * data["a"]) + 0.3 * data["a"] * data["b"])
    data["y"] = np.random.default_rng(1).poisson(rate)
    with monkeypatch.context() as later:
        # The users of each list come first, or one that is not yet imported would keep the new one.
        later.setattr("unbend.storage.additive.KINDS", (Rough, *KINDS))
        later.setattr("unbend.storage.likelihoods.FAMILIES", families := [*FAMILIES, Poisson])
        later.setattr("unbend.fitting.additive.choice.FAMILIES", families)
        later.setattr("unbend.likelihoods.FAMILIES", families)
        later.setattr("unbend.terms.MAIN_EFFECTS", (Rough, *MAIN_EFFECTS))
        later.setattr("unbend.tables.source.SAMPLE_ROWS", 1000)
        model = unbend.fit(data, "y", family="poisson")
        assert model.interactions == [("a", "b")]
        assert correlation(np.log(model.predict(data)), np.log(rate)) > 0.995
        assert_allclose(model.predict(data).sum(), data["y"].sum(), rtol=1e-3)
        assert "multiply y" in str(model)
        change = model.effect("a", 0, 0.75, ratio=True)
        assert change.lower < np.exp(np.sin(1.5)) < change.upper < 1.3 * change.lower
        assert "mean y" in [axes.get_ylabel() for axes in model.plot().axes]
        why = model.explain(data)
        assert_allclose(why.baseline + sum(why.terms.values()), model.predict(data))
        with pytest.raises(unbend.InputError, match="'poisson' cannot be exported"):
            model.export(tmp_path / "m.py")
        model.update(data)
        model.save(tmp_path / "m")
        assert_array_equal(unbend.load(tmp_path / "m").predict(data), model.predict(data))
    with pytest.raises(unbend.InputError, match="likelihood of the kind 'poisson'"):
        unbend.load(tmp_path / "m")
