"""Small videos and results with known content."""

from fractions import Fraction

import av
import numpy as np

from skyground.stream.result import Result
from skyground.stream.sources.recorded import open_recorded

ACCURATE_BILINEAR = 0x40002  # SWS_ACCURATE_RND | SWS_BILINEAR; the fast path tints grey
QUADRANTS = np.array([[(200, 90, 40), (50, 180, 60)], [(40, 60, 210), (170, 170, 170)]], np.uint8)  # BGR


def card(width=64, height=48):
    """Four colours, so that every turn, mirror and swap of channels looks different."""
    return QUADRANTS[np.arange(height) * 2 // height][:, np.arange(width) * 2 // width].copy()


def quadrants(bgr):
    height, width = bgr.shape[:2]
    return bgr[[height // 4, height * 3 // 4]][:, [width // 4, width * 3 // 4]].astype(int)


def assert_is_card(bgr, tolerance=6):
    assert bgr.dtype == np.uint8
    np.testing.assert_allclose(quadrants(bgr), QUADRANTS, atol=tolerance)


def numbered(count):
    """Noise, which does not compress, under a band whose brightness gives the frame's number."""
    pictures = np.random.default_rng(0).integers(0, 256, (count, 48, 64, 3), np.uint8)
    pictures[:, :16] = (20 + 5 * np.arange(count))[:, None, None, None]
    return list(pictures)


def number_of(bgr):
    return round((bgr[:8].mean() - 20) / 5)


def write_video(
    path, pictures, *, codec="libx264", pix_fmt="yuv420p", stamps_ms=None, options=None, muxing=None, prepare=None
):
    with av.open(str(path), "w", container_options=muxing) as container:
        stream = container.add_stream(codec, 10, options or {"crf": "10"})
        context = stream.codec_context
        context.height, context.width = pictures[0].shape[:2]
        context.pix_fmt = pix_fmt
        context.time_base = Fraction(1, 1000) if stamps_ms else Fraction(1, 10)
        context.thread_count = 1
        if prepare:
            prepare(stream)
        for index, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(picture, "bgr24").reformat(
                format=pix_fmt,
                interpolation=ACCURATE_BILINEAR,
                dst_color_range=context.color_range or None,
                dst_colorspace="ITU709" if context.colorspace == 1 else None,
            )
            frame.pts = stamps_ms[index] if stamps_ms else index
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def read(path, **options):
    """The frames, and whether the source was partial."""
    with open_recorded(path, **options) as source:
        return list(source), source.partial


def cut(path, share):
    data = path.read_bytes()
    path.write_bytes(data[: int(len(data) * share)])


def made_up_result(index, **fields):
    """Arithmetic only: the stored recording of format 1 holds these, so they must never change."""
    rows, columns = np.mgrid[:12, :16]
    weights = (np.arange(30).reshape(6, 5) * 37 + index * 11) % 256
    weights[5] = 0
    return Result(
        **{
            "index": index,
            "stamp_ns": 1_700_000_000_000_000_007 + index * 100_000_000,
            "width": 64,
            "height": 48,
            "segment_map": ((rows // 4 + (columns + index) // 4) % 6).astype(np.uint16),
            "segment_ids": np.arange(6, dtype=np.int64) * 3 + index,
            "segment_weights": weights.astype(np.uint8),
            "model": "abc123",
            "clock": "ros",
            "frame_id": "front_optical",
            "camera": "front",
            **fields,
        }
    )


def assert_same_results(results, expected):
    results, expected = list(results), list(expected)
    assert len(results) == len(expected)
    for one, other in zip(results, expected, strict=True):
        for name in ("index", "stamp_ns", "width", "height", "clock", "transform", "frame_id", "camera", "model"):
            assert getattr(one, name) == getattr(other, name)
        for name in ("segment_map", "segment_ids", "segment_weights"):
            np.testing.assert_array_equal(getattr(one, name), getattr(other, name))
