"""Segments, hierarchy and features, on the rendered drive and on a picture that slides at a known speed."""

from itertools import pairwise

import cv2
import numpy as np
import pytest
from support.stages import Probe

from skyground.configs.settings import load_preset
from skyground.models.trees import schema
from skyground.stream.pipeline.label.hierarchy import HEIGHTS
from skyground.stream.sources.rendered import RenderedDrive

HAND_MADE = [group for group in schema.GROUPS if group != "encoder"]


def observe(frames, groups=("lab",), preset="default", **changes):
    probe = Probe(load_preset(preset).changed(changes), groups, None)
    return [probe.update(frame.bgr, frame.stamp_ns) for frame in frames]


@pytest.fixture(scope="module")
def seen(frames):
    return observe(frames, segmenter={"inertia": 16})  # with no encoder, colour alone must move the boundaries


def test_segments_are_connected_and_cover_the_picture(seen):
    segments = seen[-1].segments
    assert np.array_equal(np.bincount(segments.map.ravel()), segments.areas)
    for segment in range(len(segments)):
        assert cv2.connectedComponents((segments.map == segment).astype(np.uint8), connectivity=4)[0] == 2


@pytest.mark.parametrize("index", [0, -1])
def test_segments_follow_true_boundaries(seen, drive, index):
    segments, truth = seen[index].segments, drive.labels(range(len(seen))[index])
    counts = np.bincount((segments.map * 5 + truth).ravel(), minlength=5 * len(segments)).reshape(-1, 5)
    assert counts.max(axis=1).sum() / truth.size > 0.96


def test_ids_follow_the_true_flow_and_never_return(seen, drive):
    retired = set()
    for index, (before, now) in enumerate(pairwise(each.segments for each in seen), 1):
        source = drive.flow(index) + np.dstack(np.meshgrid(np.arange(320), np.arange(240))).astype(np.float32)
        carried = cv2.remap(before.map, source, None, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
        assert (before.ids[carried] == now.ids[now.map]).mean() > 0.6
        assert len(set(now.ids)) == len(now)
        assert not retired & set(now.ids)
        retired |= set(before.ids) - set(now.ids)


def test_nine_in_ten_pixels_keep_their_id_on_a_still_camera():
    rng = np.random.default_rng(0)
    probe, tracks = Probe(load_preset("default"), ["lab"], None), []
    for frame in RenderedDrive(speed=0, count=12):
        noisy = np.clip(frame.bgr + rng.normal(0, 3, frame.bgr.shape), 0, 255).astype(np.uint8)
        segments = probe.update(noisy, frame.stamp_ns).segments
        tracks.append(segments.ids[segments.map])
    assert min((before == now).mean() for before, now in pairwise(tracks)) > 0.9


def test_the_lucas_kanade_step_brings_the_flow_nearer_the_truth(frames, drive):
    def error(method):
        seen = observe(frames[:6], flow={"method": method, "finest_scale": 1})
        truths = (cv2.resize(drive.flow(index), (160, 120)) / 2 for index in range(1, 6))
        return np.mean([np.abs(each.scene.flow.vectors - truth) for each, truth in zip(seen[1:], truths, strict=True)])

    assert error("dis-lk") < 0.95 * error("dis")


def test_the_number_of_segments_is_capped(frames):
    assert all(len(each.segments) <= 40 for each in observe(frames[:3], segmenter={"most_segments": 40}))


def test_levels_nest_and_have_the_stated_sizes(seen):
    hierarchy, count = seen[-1].hierarchy, len(seen[-1].segments)
    assert [hierarchy[height].max() + 1 for height in HEIGHTS] == [round(count * (10 / count) ** f) for f in HEIGHTS]
    for lower, upper in pairwise(hierarchy.values()):
        assert len(set(zip(lower, upper, strict=True))) == lower.max() + 1


def test_the_schema_holds_all_of_table_3_once():
    assert len(schema.columns(schema.MOTION_GROUPS)) == 369
    assert len(set(schema.columns(schema.GROUPS))) == len(schema.columns(schema.GROUPS))


def test_appearance_columns_mean_what_they_are_named(frames):
    [first] = observe(frames[:1], HAND_MADE, "paper")
    columns = dict(zip(schema.columns(HAND_MADE), first.features, strict=True))
    region = first.regions.areas.argmax()
    inside = (first.regions.members == region).any(axis=0)[first.segments.map]
    y, x = np.nonzero(inside)
    assert columns["mean_red"][region] == pytest.approx(frames[0].bgr[inside][:, 2].mean(), abs=0.01)
    assert columns["area"][region] == pytest.approx(inside.mean())
    assert columns["x_mean"][region] == pytest.approx((x.mean() + 0.5) / 320, abs=1e-4)
    assert columns["y_p90"][region] == pytest.approx(np.percentile(y, 90) / 240, abs=1 / 32)
    assert sum(columns[f"hue_{index}"][region] for index in range(5)) == pytest.approx(1)


def test_the_horizon_is_where_lines_meet():
    picture = np.full((240, 320, 3), 200, np.uint8)
    for x in range(-200, 600, 90):
        cv2.line(picture, (120, 80), (x, 239), (20, 20, 20), 2, cv2.LINE_AA)
    groups = ["location", "perspective"]
    features = Probe(load_preset("paper"), groups, None).update(picture, 0).features
    columns = dict(zip(schema.columns(groups), features, strict=True))
    np.testing.assert_allclose(columns["y_mean"] - columns["below_horizon_mean"], 80 / 240, atol=0.02)


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("steps", [[1] * 6, [2] * 6, [1, 1, 3, 1, 2, 1]], ids=["30 fps", "15 fps", "dropped frames"])
def test_motion_is_a_rate_and_missing_history_is_nan(preset, steps):
    texture = cv2.resize(np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8), (360, 240))
    probe = Probe(load_preset(preset), schema.MOTION_GROUPS, None)
    for seen_before, tick in enumerate(np.cumsum(steps)):
        features = probe.update(texture[:, 30 - tick : 350 - tick], int(tick * 1e9 / 30)).features
        columns = dict(zip(schema.columns(schema.MOTION_GROUPS), features, strict=True))
        for lag in schema.LAGS:
            assert np.isnan([values for name, values in columns.items() if f"lag_{lag}" in name]).all() == (
                lag > seen_before
            )
    speed = 30 / (320 * 240) ** 0.5  # to the right, in picture sizes a second
    for lag in schema.LAGS:
        for name in ("mean_x", "p10_x", "p90_x", "mean_length"):
            assert np.nanmedian(columns[f"displacement_lag_{lag}_{name}"]) == pytest.approx(speed, rel=0.1)
        backward = columns[f"flow_lag_{lag}_7"] + columns[f"flow_lag_{lag}_8"]
        assert np.median(backward) == pytest.approx(speed, rel=0.15)


def test_a_segment_is_split_when_it_grows_varied_and_not_for_having_been_so(rng):
    grainy = rng.integers(100, 156, (240, 320, 3), np.uint8)
    marked = grainy.copy()
    marked[100:130:2] = 255  # too fine for a boundary to settle on

    def kept(second):
        probe = Probe(load_preset("default").changed({"segmenter": {"drift": 1}}), ["lab"], None)
        seen = [probe.update(bgr, index * 10**8).segments for index, bgr in enumerate([grainy] * 6 + [second])]
        before, now = (segments.ids[segments.map][100:130] for segments in seen[-2:])
        return (before == now).mean()

    assert kept(grainy) > 0.9
    assert kept(marked) < 0.6
