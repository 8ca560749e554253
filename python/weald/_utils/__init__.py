"""Parameter constraints, the runtime context, scaling and formatting."""
