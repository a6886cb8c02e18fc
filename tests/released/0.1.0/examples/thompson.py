"""Thompson sampling: find the best temperature while losing little to trying the others."""

import numpy as np

import unbend

rng, settings = np.random.default_rng(0), np.linspace(20, 80, 61)


def true_yield(temperature):
    return 90 - 0.02 * (temperature - 62) ** 2


belief, losses = unbend.curve_prior(2, alpha=1e-4, beta=1 / 3**2), []
for _ in range(300):
    # Act as if one draw from the posterior were the truth.
    tried = settings[belief.sample(settings, 1, rng)[0].argmax()]
    belief.update(tried, true_yield(tried) + rng.normal(0, 3))
    losses.append(90 - true_yield(tried))

early, late = np.mean(losses[:20]), np.mean(losses[-100:])
print(f"Mean loss: {early:.2f} in the first 20 runs, {late:.2f} in the last 100")
print(f"The best temperature looks like {-belief.coef[1] / belief.coef[2] / 2:.1f}; it is 62")
