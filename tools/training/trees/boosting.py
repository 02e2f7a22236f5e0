"""Fitting the three classifiers. LightGBM stands in for the paper's AdaBoost: both boost trees on the logistic loss."""

from dataclasses import replace
from typing import Any

import numpy as np
import treelite
from treelite.model_builder import Metadata, ModelBuilder, PostProcessorFunc, TreeAnnotation

from skyground.arrays import F32, I64, Bool
from skyground.configs.settings import FeatureGroup, TrainingSettings
from skyground.errors import InputError, needs_extra
from skyground.models.classes import OBJECT, SOLID, VERTICAL
from skyground.models.trees import schema
from skyground.models.trees.classifier import Classifier, Trees, starting_margins
from skyground.tools.training.trees.rows import Rows

_LEAST_SHARE = 0.004  # of a region; a class with less is not worth a row of its own
_REPEATABLE = {"max_bin": 63, "deterministic": True, "force_col_wise": True, "seed": 0, "verbosity": -1}


def load_lightgbm() -> Any:
    """Commands call this first too, so that a missing extra costs no work."""
    with needs_extra("train"):
        import lightgbm
    return lightgbm


def untrained_trees(groups: tuple[FeatureGroup, ...]) -> Trees:
    """They add nothing to the starting margins."""

    def empty(outputs: int) -> treelite.Model:
        shape = Metadata(
            len(schema.columns(groups)), "kMultiClf" if outputs > 1 else "kBinaryClf", False, 1, [outputs], (1, 1)
        )
        builder = ModelBuilder(
            threshold_type="float64",
            leaf_output_type="float64",
            metadata=shape,
            tree_annotation=TreeAnnotation(1, [0], [0]),
            postprocessor=PostProcessorFunc("identity"),
            base_scores=[0.0] * outputs,
        )
        builder.start_tree()
        builder.start_node(0)
        builder.leaf(0.0)
        builder.end_node()
        builder.end_tree()
        return builder.commit()

    return Trees(groups, empty(3), empty(3), empty(1))


def fit_trees(rows: Rows, settings: TrainingSettings, threads: int, homogeneity: treelite.Model | None = None) -> Trees:
    """Fits all three, or keeps a given homogeneity classifier."""
    main, sub_vertical = _fit_classes(rows, *starting_margins(rows.features.T, rows.groups), settings, threads)
    if main is None or sub_vertical is None:
        raise InputError("too little is labelled: the trees need regions of solid, porous or object")
    if homogeneity is None:
        purity = {"objective": "binary", "num_iterations": max(settings.boosting_rounds // 2, 1), "learning_rate": 0.25}
        homogeneity = boost(rows.features, rows.pure, rows.weights, _parameters(settings) | purity, threads)
    return Trees(rows.groups, main, sub_vertical, homogeneity)


def extend_trees(trees: Trees, rows: Rows, settings: TrainingSettings, threads: int) -> Trees:
    """Boosts on from `trees`, so that they keep what they learnt from data that is not at hand."""
    main, sub_vertical = _fit_classes(rows, *Classifier(trees).class_margins(rows.features.T), settings, threads)
    main = treelite.Model.concatenate([trees.main, main]) if main else trees.main
    if sub_vertical is None:
        return replace(trees, main=main)
    return replace(trees, main=main, sub_vertical=treelite.Model.concatenate([trees.sub_vertical, sub_vertical]))


def _fit_classes(
    rows: Rows, main_start: F32, sub_start: F32, settings: TrainingSettings, threads: int
) -> tuple[treelite.Model | None, treelite.Model | None]:
    shares = rows.shares.copy()
    if not settings.learn_from_mixed:
        shares = np.eye(VERTICAL + 1, dtype=np.float32)[shares.argmax(axis=1)] * rows.pure[:, None]
    shares[:, OBJECT] *= settings.object_weight
    main_shares = np.column_stack([shares[:, :SOLID], shares[:, SOLID:].sum(axis=1)])
    return (
        _fit_three_way(rows, main_shares, main_start, settings, threads),
        _fit_three_way(rows, shares[:, SOLID:VERTICAL], sub_start, settings, threads),
    )


def _fit_three_way(
    rows: Rows, shares: F32, start: F32, settings: TrainingSettings, threads: int
) -> treelite.Model | None:
    """A region is listed once for each class in it, weighted by its share: the loss of its pixels, exactly."""
    row, label = np.nonzero(shares > _LEAST_SHARE)
    if len(row) < 2:
        return None
    objective = {"objective": "multiclass", "num_class": 3, "boost_from_average": False}
    weights = rows.weights[row] * shares[row, label]
    return boost(rows.features[row], label, weights, _parameters(settings) | objective, threads, start.T[row])


def _parameters(settings: TrainingSettings) -> dict[str, Any]:
    return {
        "num_iterations": settings.boosting_rounds,
        "learning_rate": settings.learning_rate,
        "num_leaves": settings.leaves,
        "min_data_in_leaf": settings.least_leaf_rows,
        "lambda_l2": settings.leaf_penalty,
        "max_delta_step": 3.0,
        "feature_fraction": 0.3,
        "bin_construct_sample_cnt": 50_000,
        "enable_bundle": False,
    }


def boost(
    features: F32, labels: I64 | Bool, weights: F32, parameters: dict[str, Any], threads: int, start: F32 | None = None
) -> treelite.Model:
    lightgbm = load_lightgbm()
    data = lightgbm.Dataset(features, labels.astype(np.float32), weight=weights / weights.mean(), init_score=start)
    return treelite.frontend.from_lightgbm(lightgbm.train(parameters | _REPEATABLE | {"num_threads": threads}, data))
