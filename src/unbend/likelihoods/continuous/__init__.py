"""A number, measured with noise: θ(y) = η + σ(x) T."""
