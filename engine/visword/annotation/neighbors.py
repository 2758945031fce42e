"""The labeled nearest neighbors of some queries, which are the input of every annotation method."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from visword.numerics.arrays import BoolArray, FloatArray, IntArray, NumericArray
from visword.numerics.vectors import l2_normalize, select_top_k
from visword.vocabulary.blocks import Block

NEIGHBOR_COUNT = 150
INVALID_DISTANCE = 1e3  # of a slot without a neighbor
UNKNOWN_LABEL_COLUMN = -1  # fitted per-label arrays end with a row for labels that they have not seen
_QUERIES_PER_CHUNK = 256


@dataclass(frozen=True)
class Neighbors:
    """The m nearest of n labeled images, for each of q queries.

    Attributes:
        query_vectors: (q, d).
        pool_vectors: (n, d).
        pool_labels: (n, labels) indicator matrix.
        indices: (q, m) rows of the pool, the nearest first.
        is_valid: (q, m), False where a query has fewer than m neighbors.
        block_distances: (q, m, blocks), 1 − cosine in each block.
        blocks: The blocks of the vectors.
        label_frequencies: (labels,) fraction of the collection's labeled images with each label.
        label_columns: (labels,) index of each label in a fitted method's arrays.
    """

    query_vectors: FloatArray
    pool_vectors: FloatArray
    pool_labels: BoolArray
    indices: IntArray
    is_valid: BoolArray
    block_distances: FloatArray
    blocks: list[Block]
    label_frequencies: FloatArray
    label_columns: IntArray

    @property
    def query_count(self) -> int:
        """q."""
        return len(self.indices)

    @property
    def label_count(self) -> int:
        """The number of columns of `pool_labels`."""
        return self.pool_labels.shape[1]

    @property
    def block_weights(self) -> FloatArray:
        """The recipe's weight of each block."""
        return np.array([block.weight for block in self.blocks], np.float32)

    @functools.cached_property
    def label_occurrences(self) -> tuple[IntArray, IntArray, IntArray]:
        """The (query, neighbor slot, label) of every label of every valid neighbor, in coordinate format."""
        pool_rows, labels = np.nonzero(self.pool_labels)
        first_labels = np.searchsorted(pool_rows, np.arange(len(self.pool_labels)))
        label_counts = (self.pool_labels.sum(axis=1)[self.indices] * self.is_valid).ravel()
        flat_slots = np.repeat(np.arange(label_counts.size), label_counts)
        offsets = np.arange(len(flat_slots)) - np.repeat(label_counts.cumsum() - label_counts, label_counts)
        queries, slots = np.divmod(flat_slots, self.indices.shape[1])
        return queries, slots, labels[first_labels[self.indices.ravel()[flat_slots]] + offsets]

    def select_queries(self, rows: IntArray) -> "Neighbors":
        """Return the neighbors of the queries at `rows`."""
        return replace(
            self,
            query_vectors=self.query_vectors[rows],
            indices=self.indices[rows],
            is_valid=self.is_valid[rows],
            block_distances=self.block_distances[rows],
        )

    def select_block(self, index: int) -> "Neighbors":
        """Return the same neighbors with only the block at `index`, for late fusion."""
        block = self.blocks[index]
        return replace(
            self,
            query_vectors=l2_normalize(self.query_vectors[:, block.columns]),
            pool_vectors=l2_normalize(self.pool_vectors[:, block.columns]),
            block_distances=self.block_distances[..., [index]],
            blocks=[replace(block, columns=slice(0, None), weight=1.0)],
        )

    def compute_distances(self, weights: FloatArray | None = None) -> FloatArray:
        """Return the (q, m) sums of the block distances under `weights` (blocks,), by default `block_weights`."""
        fused = self.block_distances @ (self.block_weights if weights is None else weights)
        return np.where(self.is_valid, fused, INVALID_DISTANCE)

    def sum_by_label(self, weights: FloatArray) -> FloatArray:
        """Return the (q, labels) sums of `weights` (q, m) over the neighbors that have each label."""
        queries, slots, labels = self.label_occurrences
        shape = (self.query_count, self.label_count)
        return _sum_by_coordinates(queries, labels, weights[queries, slots], shape)

    def sum_by_neighbor(self, values: NumericArray) -> FloatArray:
        """Return the (q, m) sums of `values` (q, labels) over the labels that each neighbor has."""
        queries, slots, labels = self.label_occurrences
        return _sum_by_coordinates(queries, slots, values[queries, labels], self.indices.shape)

    def get_label_support(self) -> BoolArray:
        """Return (q, labels): whether any neighbor of a query has a label."""
        return self.sum_by_label(np.ones(self.indices.shape)) > 0


def find_neighbors(
    query_vectors: FloatArray,
    pool_vectors: FloatArray,
    pool_labels: BoolArray,
    blocks: list[Block],
    groups: IntArray | None = None,
) -> Neighbors:
    """Return the `NEIGHBOR_COUNT` nearest of `pool_vectors` (n, d) for each of `query_vectors` (q, d).

    `pool_labels` and `blocks` are as in `Neighbors`. With `groups` (n,), the queries are the first q images of the
    pool, and a query's own group is excluded.
    """
    indices, is_valid, block_distances = [], [], []
    for start in range(0, len(query_vectors), _QUERIES_PER_CHUNK):
        chunk = query_vectors[start : start + _QUERIES_PER_CHUNK]
        products = [chunk[:, block.columns] @ pool_vectors[:, block.columns].T for block in blocks]
        similarities = np.sum(products, axis=0)
        if groups is not None:
            similarities[groups[start : start + len(chunk), None] == groups] = -np.inf
        nearest = select_top_k(similarities, NEIGHBOR_COUNT)
        cosines = [
            np.take_along_axis(block_products, nearest, axis=1) / block.weight
            for block_products, block in zip(products, blocks, strict=True)
        ]
        indices.append(nearest)
        is_valid.append(np.isfinite(np.take_along_axis(similarities, nearest, axis=1)))
        block_distances.append(1 - np.dstack(cosines))
    return Neighbors(
        query_vectors,
        pool_vectors,
        pool_labels,
        np.concatenate(indices),
        np.concatenate(is_valid),
        np.concatenate(block_distances).clip(0),
        blocks,
        label_frequencies=pool_labels.mean(axis=0),
        label_columns=np.arange(pool_labels.shape[1]),
    )


def _sum_by_coordinates(rows: IntArray, columns: IntArray, values: NumericArray, shape: tuple[int, ...]) -> FloatArray:
    return np.bincount(rows * shape[1] + columns, values, shape[0] * shape[1]).reshape(shape).astype(float, copy=False)
