from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from skyground.errors import ModelError
from skyground.models.encoder import Encoder
from skyground.stream.pipeline.spread_pass import SpreadPass


@pytest.fixture(params=["in the caller", "in a helper"])
def helper(request):
    with ThreadPoolExecutor(1) as pool:
        yield pool if request.param == "in a helper" else None


@pytest.mark.parametrize(("pace", "lasts"), [(1, 5), (2, 3), (3, 2), (5, 1)])
def test_a_pass_ends_on_the_same_frame_with_the_same_output(frames, helper, pace, lasts):
    encoder = Encoder()
    spread = SpreadPass(encoder.begin(frames[0].bgr, 6000), pace, helper)
    assert [spread.advance() for _ in range(lasts)] == [False] * (lasts - 1) + [True]
    assert np.array_equal(spread.tensors["logits"], encoder.run(frames[0].bgr, 6000)["logits"])


def test_a_failed_step_is_raised_to_the_caller(frames, helper):
    work = replace(Encoder().begin(frames[0].bgr, 6000), tensors={"rgb": np.zeros(3, np.float32)})
    with pytest.raises(ModelError, match="cannot run"):
        SpreadPass(work, 5, helper).advance()
