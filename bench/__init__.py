"""Benchmarks of weald beside its peers. Run ``python -m bench --help`` in the checkout."""
