"""Coverage of confidence intervals on simulations with known truth."""
