"""Both scorers against treelite's own predictions."""

import numpy as np
import pytest
import treelite
from treelite.model_builder import Metadata, ModelBuilder, PostProcessorFunc, TreeAnnotation

from skyground.errors import ModelError
from skyground.models.bundle import open_model
from skyground.models.trees.scorers import BitmaskScorer, CompiledScorer

COLUMNS = 4
THRESHOLDS = np.array([-1 / 3, 0.0, 0.1, 0.5, 0.7, 1e-35, 1e300])  # most have no float32 equal


def random_trees(rng, leaves, operators=("<", "<=")):
    builder = ModelBuilder(
        threshold_type="float64",
        leaf_output_type="float64",
        metadata=Metadata(COLUMNS, "kMultiClf", False, 1, [3], (1, 1)),
        tree_annotation=TreeAnnotation(len(leaves), [0] * len(leaves), [tree % 3 for tree in range(len(leaves))]),
        postprocessor=PostProcessorFunc("softmax"),
        base_scores=[0.5, 0.0, -0.5],
    )
    for count in leaves:
        builder.start_tree()
        waiting, made = [(0, count)], 1
        while waiting:
            node, below = waiting.pop()
            builder.start_node(node)
            if below == 1:
                builder.leaf(rng.normal())
            else:
                builder.numerical_test(
                    int(rng.integers(COLUMNS)),
                    rng.choice(THRESHOLDS),
                    default_left=bool(rng.integers(2)),
                    opname=str(rng.choice(operators)),
                    left_child_key=made,
                    right_child_key=made + 1,
                )
                left = int(rng.integers(1, below))
                waiting += [(made, left), (made + 1, below - left)]
                made += 2
            builder.end_node()
        builder.end_tree()
    return builder.commit()


def awkward_features(rng, thresholds, columns, rows=2500):
    """On each threshold, one float32 either side of it, and NaN."""
    on = np.clip(thresholds, -1e30, 1e30).astype(np.float32)
    values = [on, np.nextafter(on, np.float32(np.inf)), np.nextafter(on, np.float32(-np.inf)), on * np.nan]
    return rng.choice(np.concatenate(values), (columns, rows))


def reference(model, features):
    return treelite.gtil.predict(model, features.T.astype(np.float64), pred_margin=True, nthread=1)[:, 0].T


@pytest.fixture(params=["bitmask", "tl2cgen"])
def scorer(request, program):
    if request.param == "bitmask":
        return BitmaskScorer
    pytest.importorskip("tl2cgen")
    program("gcc")
    return CompiledScorer


@pytest.mark.parametrize("seed", range(3))
def test_margins_equal_treelites(scorer, seed):
    rng = np.random.default_rng(seed)
    model, features = random_trees(rng, [1, 2, 32, 32, 7, 19]), awkward_features(rng, THRESHOLDS, COLUMNS)
    np.testing.assert_allclose(scorer(model).margins(features), reference(model, features), atol=1e-5)


def test_shipped_trees_score_as_treelite_does(scorer):
    model = open_model("default", None).trees.homogeneity
    thresholds = np.concatenate(
        [model.get_tree_accessor(tree).get_field("threshold") for tree in range(model.num_tree)]
    )
    features = awkward_features(np.random.default_rng(0), thresholds, model.num_feature)
    np.testing.assert_allclose(scorer(model).margins(features), reference(model, features), atol=1e-4)


@pytest.mark.parametrize(("leaves", "operator", "cause"), [(33, "<", "at most 32 leaves"), (2, ">", "only by <")])
def test_trees_that_do_not_fit_the_kernel_are_refused(leaves, operator, cause):
    with pytest.raises(ModelError, match=cause):
        BitmaskScorer(random_trees(np.random.default_rng(0), [leaves] * 3, [operator]))
