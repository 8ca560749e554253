"""Encoding of SciPy sparse matrices, which stay sparse."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from weald._data.categorical import read_training_column
from weald._data.encoding import encode_query, encode_training, has_large_integers
from weald._data.names import format_column_name
from weald._data.schema import Level, Schema
from weald._data.sources import read_column, to_core_numbers

type SparseColumns = sparse.csc_array | sparse.csr_array


def read_sparse_training(table: Any, categorical: list[int]) -> tuple[Schema, SparseColumns]:
    """Return the schema and the encoded matrix, given the indices of the categorical columns."""
    matrix = canonicalize_sparse(table)
    if has_large_integers(matrix.data):
        by_column = matrix.tocsc()
        for index in sorted(set(range(matrix.shape[1])).difference(categorical)):
            stored = by_column.data[by_column.indptr[index] : by_column.indptr[index + 1]]
            encode_training(stored, format_column_name(None, index))
    levels: dict[int, tuple[Level, ...]] = {}

    def encode_column(index: int, values: np.ndarray) -> np.ndarray:
        name = format_column_name(None, index)
        codes, column_levels = encode_training(read_training_column(values, name, True), name)
        if column_levels:
            levels[index] = column_levels
        return codes

    matrix = _replace_columns(matrix, categorical, encode_column)
    return Schema(matrix.shape[1], None, levels), matrix


def read_sparse_queries(table: Any, schema: Schema) -> sparse.csr_array:
    """Encode query rows with the `schema` of the training table."""

    def encode_column(index: int, values: np.ndarray) -> np.ndarray:
        name = format_column_name(schema.names, index)
        return encode_query(read_column(values, name), name, schema, index)

    matrix = _replace_columns(canonicalize_sparse(table), sorted(schema.levels), encode_column)
    return matrix.tocsr()


def canonicalize_sparse(matrix: Any) -> SparseColumns:
    """Return CSC as CSC and other formats as CSR, sorted and without duplicate entries."""
    result = (sparse.csc_array if matrix.format == "csc" else sparse.csr_array)(matrix)
    if not result.has_canonical_format:
        result = result.copy()  # It may share its buffers with the caller's matrix.
        result.sum_duplicates()
    result.data = to_core_numbers(result.data)
    return result


def iterate_sparse_columns(matrix: Any, indices: Iterable[int]) -> Iterator[np.ndarray]:
    """Yield the columns at `indices` as dense vectors."""
    by_column = sparse.csc_array(matrix)
    for index in indices:
        yield by_column[:, index : index + 1].toarray().ravel()


def _replace_columns(
    matrix: SparseColumns, indices: list[int], encode: Callable[[int, np.ndarray], np.ndarray]
) -> SparseColumns:
    """Replace the columns at the ascending `indices` by `encode(index, values)`."""
    if not indices:
        return matrix
    by_column = matrix.tocsc()
    blocks, start = [], 0
    for index, values in zip(indices, iterate_sparse_columns(by_column, indices), strict=True):
        codes = encode(index, values)
        blocks += [by_column[:, start:index], sparse.csc_array(codes[:, None])]
        start = index + 1
    return canonicalize_sparse(sparse.hstack([*blocks, by_column[:, start:]], dtype=np.float64))
