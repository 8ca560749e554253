"""How a forest's estimates depend on each column."""
