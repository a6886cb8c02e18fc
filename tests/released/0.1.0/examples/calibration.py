"""Fit a calibration curve to simulated standards, and read an unknown off it."""

from pathlib import Path

import numpy as np

import unbend

standards = Path(__file__).with_name("standards.csv")
curve = unbend.fit_curve("concentration", "absorbance", data=standards)
print(curve, "\n")
print("For a spreadsheet:", curve.formula("A2"), "\n")

readings = [0.331, 0.327, 0.336]
print(curve.invert(np.mean(readings), replicates=len(readings)))
curve.report("calibration.html")
