"""Two ways to turn a treelite model into margins: the bitmask kernel, and a library that tl2cgen compiles."""

import shutil
import tempfile
from pathlib import Path
from typing import Protocol

import numpy as np
import treelite

from skyground.arrays import F32
from skyground.errors import ModelError, SettingsError, needs_extra
from skyground.kernels.trees.scoring import MAX_LEAVES, leaf_slot, score_trees

_LESS, _LESS_OR_EQUAL = 2, 3  # treelite's codes for a split's operator
_NUMERICAL_SPLIT = 1


class Scorer(Protocol):
    def margins(self, features: F32) -> F32:
        """Outputs x rows, for float32 features of columns x rows."""


class BitmaskScorer:
    """Needs no C compiler. It takes boosted trees of at most 32 leaves, with numerical splits."""

    def __init__(self, model: treelite.Model) -> None:
        header = model.get_header_accessor()
        leaf_shape, averaged = (
            np.array(header.get_field(name)) for name in ("leaf_vector_shape", "average_tree_output")
        )
        if leaf_shape.prod() != 1 or averaged.any():
            raise ModelError("the trees must be boosted, with one number in each leaf")
        self._columns = model.num_feature
        self._base = np.array(header.get_field("base_scores"), np.float32)
        self._outputs = np.array(header.get_field("class_id"), np.int32)
        self._leaf_values = np.zeros((model.num_tree, MAX_LEAVES), np.float32)
        trees = [self._flatten(model, index) for index in range(model.num_tree)]
        self._first_split = np.cumsum([0, *map(len, trees)], dtype=np.int32)
        columns, thresholds, strict, missing_right, left_leaves = np.reshape(
            [s for tree in trees for s in tree], (-1, 5)
        ).T
        # Round down: a float32 feature equal to the rounded-up threshold would take the wrong branch.
        with np.errstate(over="ignore"):
            rounded = thresholds.astype(np.float32)
        too_high = np.where(strict, rounded >= thresholds, rounded > thresholds)
        rounded[too_high] = np.nextafter(rounded[too_high], np.float32(-np.inf))
        self._splits = columns.astype(np.int32), rounded, missing_right.astype(np.bool_), left_leaves.astype(np.uint32)
        if ((columns < 0) | (columns >= self._columns)).any() or (
            (self._outputs < 0) | (self._outputs >= len(self._base))
        ).any():
            raise ModelError("the trees name a column or an output that the model does not have")

    def margins(self, features: F32) -> F32:
        if len(features) != self._columns:
            raise ModelError(f"the trees read {self._columns} columns, but were given {len(features)}")
        margins = self._base[:, None].repeat(features.shape[1], axis=1)
        score_trees(
            np.ascontiguousarray(features), self._first_split, *self._splits, self._leaf_values, self._outputs, margins
        )
        return margins

    def _flatten(self, model: treelite.Model, index: int) -> list[tuple[float, ...]]:
        """Stores a tree's leaf values, and lists its splits with the mask of the leaves on the left of each."""
        tree = model.get_tree_accessor(index)
        kinds, lefts, rights, columns, thresholds, operators, missing_left, values = (
            tree.get_field(name).tolist()
            for name in (
                "node_type",
                "cleft",
                "cright",
                "split_index",
                "threshold",
                "cmp",
                "default_left",
                "leaf_value",
            )
        )
        if len(kinds) >= 2 * MAX_LEAVES:
            raise ModelError(f"a tree may have at most {MAX_LEAVES} leaves")
        splits: list[tuple[float, ...]] = []

        def visit(node: int, first_leaf: int) -> int:
            if lefts[node] < 0:
                self._leaf_values[index, leaf_slot(first_leaf)] = values[node]
                return first_leaf + 1
            if kinds[node] != _NUMERICAL_SPLIT or operators[node] not in (_LESS, _LESS_OR_EQUAL):
                raise ModelError("the trees may split only by < or <= on numbers")
            middle = visit(lefts[node], first_leaf)
            mask = (1 << middle) - (1 << first_leaf)
            splits.append((columns[node], thresholds[node], operators[node] == _LESS, not missing_left[node], mask))
            return visit(rights[node], middle)

        visit(0, 0)
        return splits


class CompiledScorer:
    """Compiles the trees to a shared library at every start, since a bundle holds only data."""

    def __init__(self, model: treelite.Model) -> None:
        with needs_extra("tl2cgen"):
            import tl2cgen
        compiler = next(filter(shutil.which, ("gcc", "clang")), None)
        if compiler is None:
            raise SettingsError('runtime.scorer: "tl2cgen" needs gcc or clang; "bitmask" needs neither')
        with tempfile.TemporaryDirectory() as scratch:
            library = Path(scratch) / "trees.so"
            tl2cgen.export_lib(model, toolchain=compiler, libpath=library, nthread=1, options=["-O1"])
            self._predictor = tl2cgen.Predictor(library, nthread=1)
        self._matrix = tl2cgen.DMatrix

    def margins(self, features: F32) -> F32:
        margins = self._predictor.predict(self._matrix(np.ascontiguousarray(features.T)), pred_margin=True)
        return np.ascontiguousarray(margins.reshape(features.shape[1], -1).T, np.float32)
