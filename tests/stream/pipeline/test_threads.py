"""One labeler, called from several threads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from skyground import Labeler, SkygroundError


@pytest.mark.parametrize("threads", [1, 2])
def test_calls_take_turns(frames, threads):
    labeler = Labeler("fast", threads=threads)

    def call(frame):
        if frame.index % 7 == 6:
            labeler.reset()
        result = labeler.update(frame.bgr, 0)
        return result, dict(result.regions)

    with ThreadPoolExecutor(4) as pool:
        done = list(pool.map(call, frames[:24]))
    assert sorted(result.index for result, _ in done) == list(range(24))
    for result, regions in done:
        assert np.median(result.segment_weights.sum(axis=1)) > 250
        assert all(len(level) == len(result.segment_ids) for level in regions.values())


def test_warming_up_takes_its_turn(frames):
    labeler = Labeler("fast")
    expected = labeler.update(frames[0].bgr, 0).segment_weights
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(labeler.warm_up, [True, False]))
    result = labeler.update(frames[0].bgr, 0)
    assert result.index == 0
    assert np.array_equal(result.segment_weights, expected)


def test_another_call_ends_a_run_that_works_ahead(frames):
    labeler = Labeler("fast", threads=2)
    running = labeler.update_all(frames)
    _, first = next(running)
    with ThreadPoolExecutor(1) as pool:
        again = pool.submit(labeler.update, frames[0].bgr, 0).result()
    assert np.array_equal(again.posteriors, first.posteriors)
    with pytest.raises(SkygroundError, match="ended update_all"):
        next(running)


def test_the_regions_of_a_result_can_be_read_from_several_threads(frames):
    shared, expected = (Labeler("fast").update(frames[0].bgr, 0).regions for _ in range(2))
    with ThreadPoolExecutor(4) as pool:
        for regions in pool.map(dict, [shared] * 4):
            assert all(np.array_equal(regions[height], expected[height]) for height in expected)
