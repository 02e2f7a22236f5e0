"""Which options FFmpeg has. It passes over the others in silence, and PyAV does not tell."""

import ctypes

import av

_CHILDREN_OF_THE_CLASS = 3  # AV_OPT_SEARCH_CHILDREN | AV_OPT_SEARCH_FAKE_OBJ


def is_ffmpeg_option(name: str) -> bool:
    """Of any demuxer, device, protocol or decoder: the test that the `ffmpeg` command makes."""
    ffmpeg = ctypes.CDLL(av._core.__file__)  # its symbols include those of the libraries that it links
    ffmpeg.av_opt_find.restype = ctypes.c_void_p
    for get_class in (ffmpeg.avformat_get_class, ffmpeg.avcodec_get_class):
        get_class.restype = ctypes.c_void_p
        if ffmpeg.av_opt_find(
            ctypes.byref(ctypes.c_void_p(get_class())), name.encode(), None, 0, _CHILDREN_OF_THE_CLASS
        ):
            return True
    return False
