"""Fitting and predicting on a Dask cluster."""

from weald.dask._fit import fit
from weald.dask._predict import predict

__all__ = ["fit", "predict"]
