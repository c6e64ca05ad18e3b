"""How one vector of coefficients makes a linear predictor for each class but one."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray, IntArray


@dataclass(frozen=True)
class Layout:
    """Each of `depth` linear predictors has its own coefficient for each of `width` columns.

    If they share their slopes, the first column is the constant. Each then has a threshold, and
    the slopes come after those and are subtracted. Blocks have a line for each column.
    """

    depth: int
    width: int
    shares_slopes: bool

    @functools.cached_property
    def columns(self) -> IntArray:
        """The column that each coefficient multiplies."""
        if self.shares_slopes:
            return np.concatenate([np.zeros(self.depth, np.int64), np.arange(1, self.width)])
        return np.tile(np.arange(self.width), self.depth)

    @functools.cached_property
    def signs(self) -> FloatArray:
        """With which each coefficient enters each linear predictor: 1, -1 or 0."""
        if self.shares_slopes:
            return np.hstack([np.eye(self.depth), np.full((self.depth, self.width - 1), -1.0)])
        return np.repeat(np.eye(self.depth), self.width, axis=1)

    @property
    def size(self) -> int:
        return self.columns.size

    def names(self, classes: Sequence[str], columns: Sequence[str]) -> tuple[str, ...]:
        """As R's `clm` and `multinom` give them."""
        if self.shares_slopes:
            return (*(f"{low}|{high}" for low, high in itertools.pairwise(classes)), *columns[1:])
        return tuple(f"{label}:{column}" for label in classes[1:] for column in columns)

    def predictors(
        self, coefficients: FloatArray, block: FloatArray, offset: FloatArray | float = 0.0
    ) -> FloatArray:
        """An offset belongs to an ordinal model, and is subtracted as its slopes are."""
        if self.shares_slopes:
            return coefficients[: self.depth, None] - (
                coefficients[self.depth :] @ block[1:] + offset
            )
        return coefficients.reshape(self.depth, self.width) @ block - offset

    def gradient(self, slopes: FloatArray, block: FloatArray) -> FloatArray:
        """In the coefficients, of a sum over rows that has these slopes in the linear predictors."""
        return np.asarray(((slopes @ block.T)[..., self.columns] * self.signs).sum(axis=-2))

    def row_gradients(self, slopes: FloatArray, block: FloatArray) -> FloatArray:
        """The same for each row on its own, with a line for each coefficient."""
        return (self.signs.T @ slopes) * block[self.columns]

    def information(self, by_row: FloatArray, block: FloatArray) -> FloatArray:
        """That of the coefficients, from each row's for its linear predictors."""
        if self.shares_slopes:
            mixed, slopes = by_row.sum(axis=1), block[1:]
            cross = -mixed @ slopes.T
            shared = (slopes * mixed.sum(axis=0)) @ slopes.T
            return np.block([[by_row.sum(axis=2), cross], [cross.T, shared]])
        total = np.empty((self.depth, self.width, self.depth, self.width))
        for one, other in itertools.combinations_with_replacement(range(self.depth), 2):
            total[one, :, other] = total[other, :, one] = (block * by_row[one, other]) @ block.T
        return total.reshape(self.size, self.size)

    def row_covariances(self, covariance: FloatArray, block: FloatArray) -> FloatArray:
        """Those of each row's linear predictors, from that of the coefficients."""
        depth, width = self.depth, self.width
        if self.shares_slopes:
            slopes = block[1:]
            cross = covariance[:depth, depth:] @ slopes
            shared = (covariance[depth:, depth:] @ slopes * slopes).sum(axis=0)
            return np.asarray(covariance[:depth, :depth, None] - cross[:, None] - cross + shared)
        halves = (covariance.reshape(-1, width) @ block).reshape(depth, width, depth, -1)
        return np.asarray(np.einsum("jwli,wi->jli", halves, block))

    def lifted(self, matrix: FloatArray) -> FloatArray:
        """A linear map between the coefficients of two sets of columns, for whole layouts.

        It must leave a constant as it is. An upper triangular map stays so.
        """
        if not self.shares_slopes:
            return np.asarray(np.kron(np.eye(self.depth), matrix), np.float64)
        return np.block(
            [
                [np.eye(self.depth), np.tile(-matrix[0, 1:], (self.depth, 1))],
                [np.zeros((len(matrix) - 1, self.depth)), matrix[1:, 1:]],
            ]
        )
