"""The memory that the grower works in, since kernels allocate none."""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.errors import OptionError
from betahat.trees.binning.binned import BinnedFeatures
from betahat.trees.engine.flat import Trees
from betahat.trees.engine.kernels import layout
from betahat.trees.engine.kernels.layout import CHUNK, Grower, Output
from betahat.trees.engine.limits import Limits
from betahat.trees.network import Network

_ROWS_AS_COSTLY_AS_A_SEARCH = 600
_MOST_SUBSET_WORDS = 2**24
_MOST_HISTOGRAM_BYTES = 8 * 2**30


def average_weight(network: Network) -> float:
    return float(2 ** (44 - network.n_rows.bit_length()))


def integer_weights(weights: FloatArray, network: Network) -> tuple[IntArray, float]:
    """Weights as integers that sum to under 2^44, and the integer of an average weight."""
    unit = average_weight(network)
    shares = weights / network.max(weights.max())
    shares *= unit / network.mean(shares, None, np.ones(shares.size, bool))
    return np.maximum(np.rint(shares), 1).astype(np.int64), unit


def _record(dtype: np.dtype[np.void], **values: float) -> np.void:
    record = np.zeros(7, dtype)[3]  # the neighbours keep other threads off its cache lines
    for name, value in values.items():
        record[name] = value
    return record


@dataclass(frozen=True, eq=False)
class Growth:
    """How trees grow on one set of binned features."""

    binned: BinnedFeatures
    limits: Limits
    hessian_unit: float = 1.0  # of an average row; 1 means that rows are not weighted
    l2: float = 0.0
    random_cuts: bool = False
    exact: bool = False
    directions: tuple[int, ...] = ()
    mixes_cuts: bool = False  # of bagged trees, those with odd seeds take random cuts
    keeps_leaves: bool = False  # their histograms, from which the next root's can be made
    dispersion: float | None = None  # of the outcome, if the loss has a link

    @property
    def max_leaves(self) -> int:
        limits, n_rows = self.limits, self.binned.network.n_rows
        by_depth = 2 ** min(limits.max_depth or 31, 31)
        return max(
            min(
                limits.max_leaf_nodes or n_rows, by_depth, n_rows // (limits.min_samples_leaf or 1)
            ),
            1,
        )

    @property
    def cells_per_tree(self) -> int:
        """The work of one shallow tree, in values read."""
        rows = self.binned.network.n_rows + _ROWS_AS_COSTLY_AS_A_SEARCH * self.max_leaves
        return rows * len(self.binned.features)

    @property
    def _max_features(self) -> int:
        """The limit counts a category once, though it may be encoded for each class."""
        features = self.binned.features
        n_further = sum(each.part > 0 and each.target_encoding is not None for each in features)
        scaled = (self.limits.max_features or len(features)) * len(features)
        return min(scaled // (len(features) - n_further), len(features))

    @property
    def _subset_words(self) -> int:
        return (
            int(self.binned.n_codes[self.binned.kinds != layout.NUMERIC].max(initial=0) + 63) // 64
        )

    @property
    def _n_slots(self) -> int:
        """The most leaves that hold histograms at once. Only byte codes have a pool of them."""
        if self.binned.by_row.dtype != np.uint8:
            return 0
        if self.limits.max_leaf_nodes is None and self.limits.max_depth is not None:
            return min(self.max_leaves, self.limits.max_depth) + 2  # it grows depth first
        return self.max_leaves + 2

    def _params(self) -> np.void:
        binned, limits = self.binned, self.limits
        (n_features, local_rows), n_rows = binned.by_column.shape, binned.network.n_rows
        min_samples_leaf = limits.min_samples_leaf or 1
        return _record(
            layout.PARAMS,
            n_rows=local_rows,
            n_features=n_features,
            lanes=1 if self.hessian_unit == 1 else 2,
            count_bits=max(n_rows.bit_length(), 12),  # which keeps sums under 2^51
            subset_words=self._subset_words,
            subset_room=min(self._subset_words * (4 * self.max_leaves + 2), _MOST_SUBSET_WORDS),
            max_depth=limits.max_depth or n_rows,
            max_leaves=self.max_leaves,
            min_samples_leaf=min_samples_leaf,
            min_samples_split=max(limits.min_samples_split or 2, 2 * min_samples_leaf),
            max_features=self._max_features,
            best_first=limits.max_leaf_nodes is not None,
            mixes_cuts=self.mixes_cuts,
            exact=self.exact,
            keeps_leaves=self.keeps_leaves,
            n_slots=self._n_slots,
            takes_gradients=self.dispersion is not None,
            dispersion=self.dispersion or 0.0,
            l2=self.l2 * self.hessian_unit,
            hessian_unit=self.hessian_unit,
        )

    def growers(self, targets: FloatArray, team: int = 1) -> list[Grower]:
        """One for each thread of a team."""
        binned, params = self.binned, self._params()
        n_features, n_rows = binned.by_column.shape
        lanes, n_slots = int(params["lanes"]), self._n_slots
        most_codes = int(binned.n_codes.max()) + 2
        histogram_size = (n_slots + team) * n_features * layout.BYTE_CODES * lanes
        if n_slots and 8 * histogram_size > _MOST_HISTOGRAM_BYTES:
            raise OptionError(
                f"Trees of {self.max_leaves:,} leaves on {n_features:,} features need over "
                f"{_MOST_HISTOGRAM_BYTES >> 30} GB of histograms. Lower max_leaf_nodes."
            )
        most_levels = 64 * self._subset_words
        rows, spare_rows = np.zeros((2, n_rows + CHUNK), np.uint32)
        shared = {
            name: getattr(binned, name)
            for name in Grower._fields
            if hasattr(binned, name) and name != "features"
        }
        shared |= {
            "directions": np.array(self.directions or [0] * n_features, np.int64),
            "targets": targets,
            "gradients": np.empty(n_rows * lanes, np.int64),
            "rows": rows,
            "spare_rows": spare_rows,
            "signals": np.zeros(team * layout.PADDING, np.int64),
            "nodes": np.empty((team, 2 * self.max_leaves + 1), layout.GROWING_NODE),
            "proposals": np.zeros((team, 2), layout.SPLIT),
            "proposed_subsets": np.empty(2 * team * self._subset_words, np.int64),
            "histograms": np.zeros(histogram_size if n_slots else 2 * most_codes + 128, np.int64),
        }
        return [
            Grower(
                params=params,
                state=_record(layout.STATE, random_cuts=self.random_cuts),
                team=_record(layout.TEAM, rank=rank, size=team),
                **shared,
                subsets=np.empty(params["subset_room"], np.int64),
                waiting=np.empty(self.max_leaves + 32, np.int64),
                free_slots=np.empty(n_slots + 32, np.int64),
                features=np.arange(n_features),
                gathered=np.empty(3 * CHUNK + 2 if n_slots else 2 * n_rows, np.int64),
                gathered_codes=np.zeros(0 if n_slots else n_rows + 8, np.uint32),
                marks=np.zeros(n_features + most_codes // 32 + 32, np.int64),
                bins=np.empty(2 * most_codes, np.int64),
                labels=np.arange(most_codes),
                running_packed_sums=np.empty(most_codes, np.int64),
                running_hessians=np.empty(most_codes, np.int64),
                scores=np.empty(most_codes, np.int64),
                sort_keys=np.empty(most_levels),
                sort_order=np.empty(most_levels, np.int64),
            )
            for rank in range(team)
        ]

    def output(self, n_trees: int) -> Output:
        size = n_trees * (2 * self.max_leaves - 1)
        words = n_trees * min(self._subset_words * self.max_leaves, _MOST_SUBSET_WORDS)
        integers = (np.empty(words, np.int64), np.empty(n_trees, np.int64), np.zeros(2, np.int64))
        return Output(np.empty(size, layout.NODE), np.empty(size), np.empty(size), *integers)


def collect(output: Output, n_trees: int) -> Trees:
    """Copy the finished trees out, and leave the output ready for more."""
    size, words = output.used
    output.used[:] = 0
    starts = np.concatenate([[0], np.cumsum(output.sizes[:n_trees])])
    nodes = output.nodes[:size].view(np.int64).copy().view(layout.NODE)
    return Trees(
        nodes,
        output.values[:size].copy(),
        output.covers[:size].copy(),
        output.subsets[:words].copy(),
        starts,
    )
