"""A fitted forest and what surrounds it: capabilities, the training backend and saved state."""
