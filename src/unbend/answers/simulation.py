"""Joint draws of new rows, which share the errors of the coefficients, their groups and the drift.

A measurement keeps each row's own predictive distribution, and those errors tie the rows together
as a normal copula. Any other target is drawn given each draw of η.
"""

from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from unbend.answers.question import Question, known
from unbend.arrays import Encoded, Floats, Ints
from unbend.driver.penalised.mixed import MixedPredictor
from unbend.driver.penalised.sums import centred
from unbend.driver.predictor import MEAN, n_rows
from unbend.fitting.additive.model import AdditiveFit
from unbend.likelihoods.continuous.family import Continuous
from unbend.likelihoods.glm import MOST_VARIANCE
from unbend.solve.ridge import Ridge
from unbend.terms.group_levels import GroupLevels

_CELLS = 2**18  # draws times rows, at a time


def simulated(model: AdditiveFit, x: Encoded, size: int, rng: np.random.Generator) -> Floats:
    """Return draws by rows. A class is given by its code."""
    n, draw = n_rows(x), _measured if isinstance(model.family, Continuous) else _given_eta
    sizes = np.diff(np.r_[0 : size : max(_CELLS // max(n, 1), 1), size]).tolist()
    return np.vstack([draw(model, x, k, rng) if n else np.zeros((k, 0)) for k in sizes])


def _measured(model: AdditiveFit, x: Encoded, size: int, rng: np.random.Generator) -> Floats:
    family, eta = model.family, model.eta[MEAN]
    assert isinstance(family, Continuous)
    forecast, shared = eta.forecast(x), _errors(model, MEAN, x, size, rng)
    noise = family.noise_variance(x, known(eta, forecast.mean), model.eta)
    variance = forecast.variance + forecast.between + noise
    variance += eta.drift_variance(x) if isinstance(eta, MixedPredictor) and eta.state else 0
    normals = (shared + np.sqrt(noise) * rng.standard_normal(shared.shape)) / np.sqrt(variance)
    return model.predictive(x).ppf(ndtr(normals).clip(1e-16, 1 - 1e-16))


def _given_eta(model: AdditiveFit, x: Encoded, size: int, rng: np.random.Generator) -> Floats:
    question, family = Question(model), model.family
    many = {name: np.tile(column, size) for name, column in x.items()}
    forecasts = replace(question, of_truth=True).forecasts(many)
    for part in family.parts:
        eta, errors = model.eta[part], _errors(model, part, x, size, rng)
        mean, variance, between, _ = eta.forecast(x)
        held = np.minimum(variance, MOST_VARIANCE * max(eta.dispersion, 1))  # as in a prediction
        errors *= np.sqrt((held + between) / (variance + between))
        forecasts[part] = known(eta, (mean + family.mode_shift(part, held) + errors).ravel())
    return question.distribution(many, forecasts).rvs(rng=rng).reshape(size, -1)


def _errors(
    model: AdditiveFit, part: str, x: Encoded, size: int, rng: np.random.Generator
) -> Floats:
    """Return draws by rows of η's error."""
    eta, n = MixedPredictor.having(model.eta[part], model.eta[part].design), n_rows(x)
    errors = rng.standard_normal((size, n)) * np.sqrt(eta.unseen_variance(x))

    def by_group(codes: Ints, roots: Floats) -> Floats:
        """A row with no group is a group by itself."""
        which = np.unique(np.where(codes < 0, -1 - np.arange(n), codes), return_inverse=True)[1]
        normals = rng.standard_normal((size, which.max() + 1, roots.shape[1]))
        return np.asarray(np.einsum("snk,nk->sn", normals[:, which], roots))

    coefficients = _of_coefficients(model, part, size, rng)
    for which, rows in eta.sensitivities(x):
        errors[:, which] += (rows @ coefficients).T
    if eta.groups:
        errors += by_group(*eta.group_roots(x))
    for effect in eta.fixed_effects:
        if isinstance(term := effect.term, GroupLevels):
            roots = np.sqrt(effect.unseen_variance(x)) * np.sign(term.within(x))
            errors += by_group(x[term.columns[0]].astype(np.int64), roots[:, None])
    if eta.state:
        errors += eta.drift_errors(x, rng.standard_normal((n, 3, size))).T
    return np.asarray(errors)


def _of_coefficients(model: AdditiveFit, part: str, size: int, rng: np.random.Generator) -> Floats:
    """Return the errors of the coefficients and of the intercept, by draws."""
    eta, (sums, precision) = model.eta[part], model.learned[part]
    ridge = Ridge(centred(sums.gram, eta.design), np.repeat(precision, eta.design.blocks))
    errors = ridge.coloured(rng.standard_normal((len(eta.coefficients), size)))
    errors[-1] += (eta.centre - ridge.data.origin) @ errors[:-1]
    return np.asarray(errors * np.sqrt(model.family.inflation * eta.unit))
