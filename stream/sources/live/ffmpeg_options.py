"""What FFmpeg is told for each kind of camera. The user's own options go over these."""

import ctypes
import ssl

import av

from skyground.stream.sources.live.tls import Trust

# 4 is FFmpeg's flag for reads that do not block; a frozen device would otherwise never time out.
V4L2_OPTIONS = {"timestamps": "abs", "fflags": "+4"}

_NO_PLAYLISTS = "mpjpeg,mjpeg,jpeg_pipe,image2,mpegts,flv,live_flv,h264,hevc,mov,matroska,ogg,asf,avi"
_CHILDREN_OF_THE_CLASS = 3  # AV_OPT_SEARCH_CHILDREN | AV_OPT_SEARCH_FAKE_OBJ


def http_options(trust: Trust, private: bool) -> dict[str, str]:
    """A `private` camera has a password or TLS."""
    options = {
        "protocol_whitelist": "http,https,tcp,tls",  # TLS only after a redirect, which leaves the password behind
        "http_proxy": "",  # or FFmpeg takes the environment's
        "tls_verify": str(int(trust.verify)),
    }
    if authorities := trust.file or ssl.get_default_verify_paths().cafile:
        options["ca_file"] = str(authorities)
    if private:  # FFmpeg fetches a playlist's parts with the password, and without the TLS options
        options["format_whitelist"] = _NO_PLAYLISTS
    return options


def rtsp_options(transport: str) -> dict[str, str]:
    options = {
        "protocol_whitelist": "http,tcp,rtp,udp",  # no TLS: FFmpeg would take the password wherever a redirect leads
        "allowed_media_types": "video",
        "buffer_size": str(4 << 20),
        "rtsp_transport": transport,
    }
    # Without a queue, FFmpeg does not notice packets that a relay dropped.
    return options | {"reorder_queue_size": "2"} if transport == "tcp" else options


def is_ffmpeg_option(name: str) -> bool:
    """Of any demuxer, device, protocol or decoder: the `ffmpeg` command's test. PyAV ignores others in silence."""
    ffmpeg = ctypes.CDLL(av._core.__file__)  # its symbols include those of the libraries that it links
    ffmpeg.av_opt_find.restype = ctypes.c_void_p
    for get_class in (ffmpeg.avformat_get_class, ffmpeg.avcodec_get_class):
        get_class.restype = ctypes.c_void_p
        if ffmpeg.av_opt_find(
            ctypes.byref(ctypes.c_void_p(get_class())), name.encode(), None, 0, _CHILDREN_OF_THE_CLASS
        ):
            return True
    return False
