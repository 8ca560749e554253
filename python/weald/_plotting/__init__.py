"""Draws arrays with Matplotlib, and knows no result or estimator."""
