"""The driver, under likelihoods that it has never heard of."""

from dataclasses import dataclass

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import softmax
from support import real
from twins import dense_features

from unbend.driver.irls import Fit, Stream, irls
from unbend.driver.likelihood import Likelihood, Scale
from unbend.driver.penalised.posterior import LinearPredictor
from unbend.driver.predictor import MEAN, Working
from unbend.frames.opening import model_frame
from unbend.frames.options import Options


@dataclass(frozen=True)
class Poisson(Likelihood):
    def working(self, part, rows, eta):
        mean = np.exp(log_mean := eta[part](rows.x))
        deviance = 2 * np.sum(mean - rows.y * log_mean)
        return Working(rows, log_mean + rows.y / mean - 1, mean, deviance)

    def scale(self, part):
        return Scale(1.0)

    def tolerance(self, part, eta):
        return 1e-6


class Softmax(Poisson):
    """Three classes, and a linear predictor for each but the first."""

    def working(self, part, rows, eta):
        each = np.array([0 * rows.y, eta["1"](rows.x), eta["2"](rows.x)])
        p = softmax(each, axis=0)[k := int(part)]
        return Working(rows, each[k] + ((rows.y == k) - p) / (p * (1 - p)), p * (1 - p))


def framed(table, target, features, linear=()):
    options = Options.of(features, None, (), linear, None, None, None)
    return model_frame(table, {"target": target}, options, 0)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("start", [0.0, -2.0], ids=["near", "so far that a step overshoots"])
def test_it_finds_the_penalised_poisson_fit_of_statsmodels(streamed, start, small_chunks):
    frame = framed(real("datasets", "quakes"), "stations", ["mag", "depth"])
    design, rows = frame.main_effects(), frame.sample
    small_chunks(300)
    data = Stream(frame.source, frame.encode) if streamed else rows
    first = Fit(Poisson(), {MEAN: LinearPredictor.constant(np.log(rows.y.mean()) + start)})
    fit = irls(data, first, {MEAN: design}, 100)

    x = np.column_stack([dense_features(design, rows.x), np.ones(len(rows))])
    penalty = np.r_[fit.solutions[MEAN].tuned.ridge.precision, 0]
    glm = sm.GLM(rows.y, x, sm.families.Poisson())
    w = fit.eta[MEAN].uncentred(design)
    # At the optimum the score equals the prior's pull, and the covariance inverts the curvature.
    assert_allclose(glm.score(w), penalty * w, atol=1e-4)
    covariance = np.linalg.inv(np.diag(penalty) - glm.hessian(w))
    assert_allclose(fit.eta[MEAN].moments(rows.x), [x @ w, np.sum(x @ covariance * x, 1)], 1e-4)
    assert first.solutions == {}


def test_it_fits_several_linear_predictors():
    rng = np.random.default_rng(0)
    x = rng.normal(size=5000)
    y = np.argmax(np.outer(x, [0, 1, -2]) + rng.gumbel(size=(5000, 3)), axis=1)
    frame = framed({"x": x, "y": y}, "y", None, linear=["x"])
    first = Fit(Softmax(), dict.fromkeys("12", LinearPredictor.constant(0.0)))
    fit = irls(frame.sample, first, dict.fromkeys("12", frame.main_effects()))
    expected = sm.MNLogit(y, sm.add_constant(x)).fit(disp=0).params
    at = {"x": np.array([0.0, 1.0])}
    assert_allclose([fit.eta[k](at) for k in "12"], np.cumsum(expected, axis=0).T, atol=0.01)
