"""The solver for sums of terms: penalised least squares on a Gram matrix, tuned by REML."""
