"""Imputation of missing values by chained forests."""
