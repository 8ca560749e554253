"""Measures of how much each column matters."""
