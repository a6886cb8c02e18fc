"""A new likelihood or kind of term is one class and its place in a list, and nothing else."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from support import correlation, mixed

import unbend
from unbend.bases.spline import Spline
from unbend.display.page import Section
from unbend.driver.family import Family
from unbend.driver.irls import MEAN, Fit, irls
from unbend.driver.posterior import LinearPredictor
from unbend.driver.regression import Scale, Working
from unbend.likelihoods import FAMILIES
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


class Log:
    __call__, inverse, closest = np.log, np.exp, "log"


class Poisson(Family):
    name, link = "poisson", Log()

    @classmethod
    def suits(cls, frame):
        return None

    @classmethod
    def reads(cls, target, y):
        return target

    @classmethod
    def start(cls, frame, design, request):
        flat = LinearPredictor.constant(np.log(frame.sample.y.mean()))
        return irls(frame.sample, Fit(cls(), {MEAN: flat}), {MEAN: design})

    def working(self, part, rows, eta):
        rate = np.exp(log_rate := eta[part](rows.x))
        deviance = 2 * rows.repeats @ (rate - rows.y * log_rate)
        return Working(rows, log_rate + rows.y / rate - 1, rate, deviance)

    def scale(self, part):
        return Scale(1.0)

    def tolerance(self, part, eta):
        return 0.05

    def locate(self, x, eta):
        return eta[MEAN].moments(x)

    def distribution(self, located, eta, classes=()):
        return Counts(np.exp(located[0]))

    def findings(self, target, checks, eta):
        return ["The effects multiply the rate."], []

    def axis(self, part, target):
        return "log rate"

    def checked(self, target, checks):
        return Section("Checks", [checks.method], [])

    @classmethod
    def restored(cls, record):
        return cls()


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
        later.setitem(FAMILIES, "poisson", Poisson)
        later.setattr("unbend.terms.MAIN_EFFECTS", (Rough, *MAIN_EFFECTS))
        later.setattr("unbend.storage.additive.KINDS", (Rough, *KINDS))
        later.setattr("unbend.tables.source.SAMPLE_ROWS", 1000)
        model = unbend.fit(data, "y", family="poisson")
        assert model.interactions == [("a", "b")]
        assert correlation(np.log(model.predict(data)), np.log(rate)) > 0.995
        assert_allclose(model.predict(data).sum(), data["y"].sum(), rtol=1e-3)
        assert "multiply the rate" in str(model)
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
