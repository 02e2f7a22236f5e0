"""Where a camera is. Only `urls` holds its password, and nothing prints that."""

import ctypes
import re
import ssl
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import quote, unquote

import av

from skyground.configs.text_files import read_text
from skyground.errors import InputError
from skyground.stream.sources.live.tls import Trust

Transport = Literal["tcp", "udp"]
Kind = Literal["rtsp", "http", "local"]

_KINDS: dict[str, Kind] = {"rtsp": "rtsp", "rtsps": "rtsp", "http": "http", "https": "http"}
_HOST = r"(\[[0-9a-fA-F:.]+\]|[\w.-]+)(:\d{1,5})?(?=[/?]|$)"
_PLAINLY_A_HOST = r"(localhost|\[[0-9a-fA-F:.]+\]|\d+(\.\d+){3})(:\d+)?[/?]"
_SECRET_IN_PATH = re.compile(r"(pass(word|wd)?|pwd|token|key|auth)=.*|(?<=\?).+", re.IGNORECASE | re.DOTALL)
_MAX_ADDRESS_LENGTH = 2048
_SWITCH = {"1": True, "true": True, "yes": True, "on": True, "0": False, "false": False, "no": False, "off": False}
_HTTP_OPTIONS = {
    "protocol_whitelist": "http,https,tcp,tls",  # TLS only after a redirect, which leaves the password behind
    "http_proxy": "",  # or FFmpeg takes the environment's
}
# FFmpeg fetches a playlist's parts with the password, and without the TLS options.
_NO_PLAYLISTS = {
    "format_whitelist": "mpjpeg,mjpeg,jpeg_pipe,image2,mpegts,flv,live_flv,h264,hevc,mov,matroska,ogg,asf,avi"
}
_RTSP_OPTIONS = {
    "protocol_whitelist": "http,tcp,rtp,udp",  # no TLS: FFmpeg would take the password wherever a redirect leads
    "allowed_media_types": "video",
    "buffer_size": str(4 << 20),
}
_CHILDREN_OF_THE_CLASS = 3  # AV_OPT_SEARCH_CHILDREN | AV_OPT_SEARCH_FAKE_OBJ


@dataclass(frozen=True)
class Address:
    name: str  # safe to show
    kind: Kind
    urls: tuple[str, ...] = field(repr=False)  # one for each reading of the password, the likelier first
    format: str | None = None  # FFmpeg's name for the demuxer
    options: Mapping[str, str] = field(default_factory=dict, repr=False)
    trust: Trust | None = field(default=None, repr=False, compare=False)


def is_live(source: str) -> bool:
    """Whether `source` is meant as a camera, which need not be there yet."""
    if "://" in source or source.startswith(("/dev/video", "/dev/v4l/")):
        return True
    if Path(source).exists():
        return Path(source).is_char_device()
    mistyped_url = re.search(r":.*@|^(rtsp|http)s?:", source, re.IGNORECASE)  # must not be echoed as a missing file
    return bool(mistyped_url or re.fullmatch(r"[1-9]?[0-9]|/dev/[^/]+", source))


def parse_address(
    source: str,
    password: str | None = None,
    transport: Transport = "tcp",
    options: Mapping[str, str] | None = None,
    *,
    trust: str | None = None,
    folder: Path = Path(),
) -> Address:
    """`password` serves a URL that has none of its own. `options` go to FFmpeg's demuxer.

    `trust` is a certificate's fingerprint, or a file of certificates. Files count from `folder`.
    """
    options = dict(options or {})
    for option in options:
        if not is_ffmpeg_option(option):
            raise InputError(f"FFmpeg has no option {option!r}; check its spelling in the camera's options")
    if trust is not None and not source.strip().lower().startswith(("rtsps:", "https:")):
        raise InputError("only an rtsps:// or https:// camera has a certificate to trust; this one is not encrypted")
    if not re.search("[:@]", source) or source.startswith("/dev/"):
        return _local_address(source, options)
    scheme, _, rest = source.strip().partition("://")
    kind = _KINDS.get(scheme := scheme.lower())
    if kind is None or len(source) > _MAX_ADDRESS_LENGTH:
        raise InputError("a camera's address is rtsp://..., http://..., a device's path or its index")
    login, place = _split_login(rest)
    name = f"{scheme}://{_SECRET_IN_PATH.sub('...', place)}"
    user, _, written = login.partition(":")
    if written:
        readings = [unquote(written), written]
    elif password:
        if not user:
            raise InputError(f"{name}: a password needs a user; write {scheme}://USER@HOST/...")
        readings = [password, unquote(password)]
    else:
        readings = [""]
    logins = [f"{quote(unquote(user), safe='')}:{quote(reading, safe='')}@" if login else "" for reading in readings]
    urls = tuple(dict.fromkeys(f"{scheme}://{login}{place}" for login in logins))
    trusted = _take_trust(trust, options, folder)
    if kind == "http":
        authorities = trusted.file or ssl.get_default_verify_paths().cafile
        redirects = {"tls_verify": str(int(trusted.verify))} | ({"ca_file": str(authorities)} if authorities else {})
        playlists = _NO_PLAYLISTS if login or scheme == "https" else {}
        return Address(name, kind, urls, None, _HTTP_OPTIONS | playlists | redirects | options, trusted)
    if scheme == "rtsps" and (transport, options.get("rtsp_transport", "tcp")) != ("tcp", "tcp"):
        raise InputError(f"{name}: rtsps runs over TCP only; leave out the transport")
    rtsp_options = _RTSP_OPTIONS | {"rtsp_transport": transport}
    if transport == "tcp":
        rtsp_options["reorder_queue_size"] = "2"  # without a queue FFmpeg does not notice packets that a relay dropped
    return Address(name, kind, urls, "rtsp", rtsp_options | options, trusted if scheme == "rtsps" else None)


def read_password(path: Path) -> str:
    password = read_text(path).rstrip("\r\n")
    if not password or "\n" in password:
        raise InputError(f"the password file {path} must hold one line")
    return password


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


def _take_trust(trusted: str | None, options: dict[str, str], folder: Path) -> Trust:
    """Removes FFmpeg's TLS options from `options`, and gives them their meaning."""
    verify = _SWITCH.get(options.pop("tls_verify", options.pop("verify", "1")).lower())
    if verify is None:
        raise InputError("the option tls_verify is true or false")
    authorities = options.pop("ca_file", options.pop("cafile", None))
    trust = Trust(authorities if trusted is None else trusted, folder, verify=verify or trusted is not None)
    certificate, key = options.pop("cert_file", None), options.pop("key_file", None)
    if certificate:
        trust.identify(folder / certificate, folder / key if key else None)
    return trust


def _local_address(source: str, options: Mapping[str, str]) -> Address:
    if sys.platform == "darwin":
        return Address(f"camera {source}", "local", (source,), "avfoundation", {"framerate": "30", **options})
    device = f"/dev/video{source}" if source.isdecimal() else source
    # 4 is FFmpeg's flag for reads that do not block; a frozen device would otherwise never time out.
    return Address(device, "local", (device,), "v4l2", {"timestamps": "abs", "fflags": "+4", **options})


def _split_login(rest: str) -> tuple[str, str]:
    """`user:password` and `host/path`. People type passwords raw, so any of @ / ? # may come before the host."""
    has_login = "@" in rest and not re.match(_PLAINLY_A_HOST, rest) and not re.match(r"[^:@]*[/?]", rest)
    if not has_login:
        cuts = [0] if re.match(_HOST, rest) else []
    else:
        hosts = {match.end(): match[1] for match in re.finditer(f"@(?=({_HOST}))", rest)}
        convincing = [cut for cut, host in hosts.items() if host == "localhost" or re.search("[.:]", host)]
        cuts = convincing or list(hosts)[-1:]
        if cuts and "@" in rest[cuts[0] :]:  # what follows may be the rest of a password
            cuts = [*cuts, len(rest)]
    if len(cuts) > 1:
        raise InputError("the camera's address could name two hosts; write each @ in its password or path as %40")
    if not cuts:
        raise InputError("the camera's address has no host; write it as rtsp://USER:PASSWORD@HOST:PORT/PATH")
    return rest[: max(cuts[0] - 1, 0)], rest[cuts[0] :]
