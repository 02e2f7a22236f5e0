"""A port on loopback through which FFmpeg reaches a camera, so that the connection is ours to check and watch."""

import hashlib
import http.client
import re
import selectors
import socket
import ssl
import threading
import time
from contextlib import suppress
from urllib.parse import unquote, urlsplit
from urllib.request import parse_http_list

from skyground.errors import InputError
from skyground.stream.sources.live.address import Address
from skyground.stream.sources.live.freshness import Congestion

REDIRECTED = "it redirects to another address, where the password must not follow; give that address itself"

_PORTS = {"http": 80, "https": 443, "rtsp": 554, "rtsps": 322}
_CHUNK_BYTES = 1 << 20
_POLL_SECONDS = 0.1
_RTSP_REDIRECT = re.compile(rb"RTSP/\d\.\d\s+3")
_UNAUTHORISED = re.compile(rb"(RTSP|HTTP)/\d\.\d\s+401")
_CHALLENGES = re.compile(r"(?im)^WWW-Authenticate:\s*(.*)\r\n")
_NOT_MD5 = re.compile(r'(?i)\balgorithm="?(?!MD5)(\w[\w-]{0,20})')


def needs_relay(address: Address) -> bool:
    camera = urlsplit(address.urls[0])
    if camera.scheme == "rtsp":
        return bool(camera.password)
    return bool(address.trust) and not (camera.scheme == "http" and address.options.get("http_proxy"))


class Relay:
    """Gives another program on this machine nothing that the camera's own port would not."""

    def __init__(self, address: Address, timeout: float) -> None:
        self._address, self._timeout = address, timeout
        self._camera = urlsplit(address.urls[0])
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.settimeout(_POLL_SECONDS)
        self._place = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._closed = threading.Event()
        self.failure: Exception | None = None  # why the camera could not be reached
        self.congestion = Congestion()

    def __enter__(self) -> "Relay":
        threading.Thread(target=self._accept, name="relay", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()

    def route(self, url: str) -> str:
        """What FFmpeg should open for `url`."""
        netloc = urlsplit(url).netloc
        login, at, _ = netloc.rpartition("@")
        return f"{self._address.kind}://{login}{at}{self._place}{url.partition('://')[2][len(netloc) :]}"

    def _accept(self) -> None:
        with self._listener:
            while not self._closed.is_set():  # FFmpeg connects again to answer a challenge or follow a redirect
                with suppress(TimeoutError):
                    threading.Thread(target=self._serve, args=(self._listener.accept()[0],), daemon=True).start()

    def _serve(self, near: socket.socket) -> None:
        trust = None if self._camera.scheme == "http" else self._address.trust
        with near:
            try:
                far = trust.connect(self._dial, self._camera.hostname or "") if trust else self._dial()
            except (OSError, ValueError, http.client.HTTPException) as error:
                self.failure = error
                return
            with far, suppress(OSError):
                near.settimeout(self._timeout)
                near.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                try:
                    self._forward(near, far)
                except InputError as error:
                    self.failure = error

    def _dial(self) -> socket.socket:
        host, port = self._camera.hostname or "", self._camera.port or _PORTS[self._camera.scheme]
        proxy = urlsplit(self._address.options.get("http_proxy", ""))
        if not proxy.hostname:
            return socket.create_connection((host, port), self._timeout)
        tunnel = http.client.HTTPConnection(proxy.hostname, proxy.port or 80, self._timeout)
        tunnel.set_tunnel(host, port)
        tunnel.connect()
        link: socket.socket = tunnel.sock
        return link

    def _forward(self, near: socket.socket, far: socket.socket) -> None:
        tail = held = b""  # an answer may come in pieces
        with selectors.DefaultSelector() as selector:
            selector.register(near, selectors.EVENT_READ)
            selector.register(far, selectors.EVENT_READ)
            while not self._closed.is_set():
                for key, _ in selector.select(_POLL_SECONDS):
                    if key.fileobj is near:
                        data = near.recv(_CHUNK_BYTES)
                        far.settimeout(self._timeout)
                        far.sendall(self._readdress(data))
                    else:
                        far.setblocking(False)
                        try:
                            data = far.recv(_CHUNK_BYTES)
                        except ssl.SSLWantReadError:  # part of a record, or one that holds no data
                            continue
                        if _RTSP_REDIRECT.search(tail + data):
                            raise InputError(REDIRECTED)
                        if data and self._camera.password and _UNAUTHORISED.match(held + data):
                            held += data
                            if b"\r\n\r\n" not in held and len(held) < _CHUNK_BYTES:
                                continue
                            data, held = _with_md5_only(held), b""
                        tail = (tail + data[-32:])[-32:]
                        if self._address.options.get("rtsp_transport") == "udp":
                            source = f";source={far.getpeername()[0]}".encode()  # or FFmpeg answers the relay
                            data = data.replace(b";server_port=", source + b";server_port=")
                        self.congestion.see(data, time.monotonic())
                        near.sendall(data)
                    if not data:
                        return

    def _readdress(self, request: bytes) -> bytes:
        """So that it names the camera, and not the relay."""
        host = self._camera.netloc.rpartition("@")[2]
        text = request.decode("latin-1").replace(f"\r\nHost: {self._place}\r\n", f"\r\nHost: {host}\r\n")
        ours, theirs = f"rtsp://{self._place}", f"{self._camera.scheme}://{host}"
        if ours in text and (login := re.search(r"\nAuthorization: Digest (.*)\r", text)):
            pairs = (item.partition("=") for item in parse_http_list(login[1]))
            fields, method = {name: value.strip('"') for name, _, value in pairs}, text.partition(" ")[0]
            for url in self._address.urls:  # only a response made with the password is made anew
                password, uri = unquote(urlsplit(url).password or "", "latin-1"), fields.get("uri", "")
                old, new = (_digest_response(fields, password, method, one) for one in (uri, uri.replace(ours, theirs)))
                text = text.replace(old, new)
        return text.replace(ours, theirs).encode("latin-1")


def _with_md5_only(answer: bytes) -> bytes:
    """FFmpeg answers the last Digest challenge, and can do that only with MD5."""
    text = answer.decode("latin-1")
    offers = [offer for line in _CHALLENGES.findall(text) for offer in re.split(r"(?i),\s*(?=digest |basic )", line)]
    if not (other := _NOT_MD5.search(" ".join(offers))):
        return answer
    md5 = [offer for offer in offers if offer.lower().startswith("digest") and not _NOT_MD5.search(offer)]
    if not md5:
        raise InputError(f"it asks for a {other[1]} Digest login, which FFmpeg cannot give; enable MD5 in the camera")
    return _CHALLENGES.sub("", text).replace("\r\n", f"\r\nWWW-Authenticate: {md5[0]}\r\n", 1).encode("latin-1")


def _digest_response(fields: dict[str, str], password: str, method: str, uri: str) -> str:
    """The `response` of Digest authentication (RFC 2617), which covers the address."""

    def md5(*parts: str) -> str:
        return hashlib.md5(":".join(parts).encode("latin-1"), usedforsecurity=False).hexdigest()

    user, realm, nonce, cnonce = (fields.get(name, "") for name in ("username", "realm", "nonce", "cnonce"))
    secret = md5(user, realm, password)
    if fields.get("algorithm") == "MD5-sess":
        secret = md5(secret, nonce, cnonce)
    return md5(secret, nonce, *(fields[name] for name in ("nc", "cnonce", "qop") if name in fields), md5(method, uri))
