"""Honest forests for distributions, means, probabilities and quantiles."""
