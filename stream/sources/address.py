"""Where a camera is. Only `urls` holds its password, and nothing prints that."""

import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import quote, unquote

from skyground.errors import InputError

Transport = Literal["tcp", "udp"]
Kind = Literal["rtsp", "http", "local"]

_KINDS: dict[str, Kind] = {"rtsp": "rtsp", "rtsps": "rtsp", "http": "http", "https": "http"}
_HOST = r"(\[[0-9a-fA-F:.]+\]|[\w.-]+)(:\d{1,5})?(?=[/?]|$)"
_PLAINLY_A_HOST = r"(localhost|\[[0-9a-fA-F:.]+\]|\d+(\.\d+){3})(:\d+)?[/?]"
_SECRET_IN_PATH = re.compile(r"(pass(word|wd)?|pwd|token|key|auth)=.*|(?<=\?).+", re.IGNORECASE | re.DOTALL)
_MAX_ADDRESS_LENGTH = 2048
_NETWORK_OPTIONS = {"protocol_whitelist": "http,https,httpproxy,tcp,tls,rtp,udp"}


@dataclass(frozen=True)
class Address:
    name: str  # safe to show
    kind: Kind
    urls: tuple[str, ...] = field(repr=False)  # one for each reading of the password, the likelier first
    format: str | None = None  # FFmpeg's name for the demuxer
    options: Mapping[str, str] = field(default_factory=dict, repr=False)


def is_live(source: str) -> bool:
    """Whether `source` is meant as a camera, which need not be there yet."""
    if "://" in source or source.startswith(("/dev/video", "/dev/v4l/")):
        return True
    if Path(source).exists():
        return Path(source).is_char_device()
    mistyped_url = re.search(r":.*@|^(rtsp|http)s?:", source, re.IGNORECASE)  # must not be echoed as a missing file
    return bool(mistyped_url or re.fullmatch(r"[1-9]?[0-9]|/dev/[^/]+", source))


def parse_address(
    source: str, password: str | None = None, transport: Transport = "tcp", options: Mapping[str, str] | None = None
) -> Address:
    """`password` serves a URL that has none of its own. `options` go to FFmpeg's demuxer."""
    if not re.search("[:@]", source) or source.startswith("/dev/"):
        return _local_address(source, options or {})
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
    if kind == "http":
        return Address(name, kind, urls, options={**_NETWORK_OPTIONS, **(options or {})})
    rtsp_options = {"rtsp_transport": transport, "allowed_media_types": "video", "buffer_size": str(4 << 20)}
    if transport == "tcp":
        rtsp_options["reorder_queue_size"] = "2"  # without a queue FFmpeg does not notice packets that a relay dropped
    return Address(name, kind, urls, "rtsp", {**_NETWORK_OPTIONS, **rtsp_options, **(options or {})})


def read_password(path: Path) -> str:
    try:
        password = path.read_text(encoding="utf-8-sig").rstrip("\r\n")
    except OSError as error:
        raise InputError(f"cannot read the password file {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        password = ""  # the error holds the file's bytes, so it must not become the context of ours
    if not password or "\n" in password:
        raise InputError(f"the password file {path} must hold one line of UTF-8 text")
    return password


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
