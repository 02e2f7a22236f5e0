"""Where a camera is. Only `urls` holds its password, and nothing prints that."""

import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import quote, unquote

from skyground.errors import InputError
from skyground.stream.sources.live.ffmpeg_options import V4L2_OPTIONS, http_options, is_ffmpeg_option, rtsp_options
from skyground.stream.sources.live.tls import Trust

Kind = Literal["rtsp", "http", "local"]

_KINDS: dict[str, Kind] = {"rtsp": "rtsp", "rtsps": "rtsp", "http": "http", "https": "http"}
_HOST = r"(\[[0-9a-fA-F:.]+\]|[\w.-]+)(:\d{1,5})?(?=[/?]|$)"
_PLAINLY_A_HOST = r"(localhost|\[[0-9a-fA-F:.]+\]|\d+(\.\d+){3})(:\d+)?[/?]"
_SECRET_IN_PATH = re.compile(r"(pass(word|wd)?|pwd|token|key|auth)=.*|(?<=\?).+", re.IGNORECASE | re.DOTALL)
_MAX_ADDRESS_LENGTH = 2048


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
    transport: Literal["tcp", "udp"] = "tcp",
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
    trusted = Trust(trust, folder, options)
    if kind == "http":
        defaults = http_options(trusted, private=bool(login) or scheme == "https")
        return Address(name, kind, urls, None, defaults | options, trusted)
    if scheme == "rtsps" and (transport, options.get("rtsp_transport", "tcp")) != ("tcp", "tcp"):
        raise InputError(f"{name}: rtsps runs over TCP only; leave out the transport")
    return Address(name, kind, urls, "rtsp", rtsp_options(transport) | options, trusted if scheme == "rtsps" else None)


def _local_address(source: str, options: Mapping[str, str]) -> Address:
    if sys.platform == "darwin":
        return Address(f"camera {source}", "local", (source,), "avfoundation", {"framerate": "30", **options})
    device = f"/dev/video{source}" if source.isdecimal() else source
    return Address(device, "local", (device,), "v4l2", {**V4L2_OPTIONS, **options})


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
