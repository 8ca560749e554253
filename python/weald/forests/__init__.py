"""The estimators: each turns its parameters and the data into a `FittedForest`."""
