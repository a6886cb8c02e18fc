"""Figure 1.17 of Bishop's Pattern Recognition and Machine Learning, as its ten rows arrive."""

import numpy as np
from matplotlib.figure import Figure

import unbend

x = np.arange(10) / 9
t = [
    0.349486,
    0.830839,
    1.007332,
    0.971507,
    0.133066,
    0.166823,
    -0.848307,
    -0.445686,
    -0.563567,
    0.261502,
]
order = [2, 7, 0, 9, 4, 5, 1, 8, 3, 6]

curve, grid = unbend.curve_prior(9, alpha=0.005, beta=11.1), np.linspace(0, 1, 200)
figure = Figure(figsize=(12, 3), layout="constrained")
panels = dict(zip([1, 2, 4, 10], figure.subplots(1, 4, sharey=True), strict=True))
for count, row in enumerate(order, 1):
    curve.update(x[row], t[row])
    if count in panels:
        # The design matrix gives the band without the warning about extrapolation.
        phi = curve.design_matrix(grid)
        mean = phi @ curve.coef
        sd = np.sqrt(1 / curve.beta + np.sum(phi @ curve.coef_cov * phi, axis=1))
        axes = panels[count]
        axes.fill_between(grid, mean - sd, mean + sd, color="tab:red", alpha=0.2, lw=0)
        axes.plot(grid, mean, "tab:red", grid, np.sin(2 * np.pi * grid), "tab:green")
        axes.plot(x[order[:count]], np.take(t, order[:count]), "o", fillstyle="none")
        axes.set(title=f"n = {count}", xlabel="x", ylim=(-2, 2))
        print(f"n = {count:2}: the band's mean half-width is {sd.mean():.2f}")
figure.savefig("bishop.png")
