"""A port on loopback through which FFmpeg reaches a camera, so that the connection is ours to check and watch."""

import http.client
import selectors
import socket
import ssl
import threading
import time
from contextlib import suppress
from urllib.parse import urlsplit

from skyground.errors import InputError
from skyground.stream.sources.live.address import Address
from skyground.stream.sources.live.freshness import Congestion

REDIRECTED = "it redirects to another address, where the password must not follow; give that address itself"

_PORTS = {"http": 80, "https": 443, "rtsps": 322}
_CHUNK_BYTES = 1 << 20
_POLL_SECONDS = 0.1


class Relay:
    """Holds no password, and gives another program on this machine nothing that the camera's own port would not."""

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
                self._forward(near, far)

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
        ours, theirs = (f"\r\nHost: {host}\r\n".encode() for host in (self._place, self._camera.netloc.split("@")[-1]))
        with selectors.DefaultSelector() as selector:
            selector.register(near, selectors.EVENT_READ)
            selector.register(far, selectors.EVENT_READ)
            while not self._closed.is_set():
                for key, _ in selector.select(_POLL_SECONDS):
                    if key.fileobj is near:
                        data = near.recv(_CHUNK_BYTES)
                        far.settimeout(self._timeout)
                        far.sendall(data.replace(ours, theirs))
                    else:
                        far.setblocking(False)
                        try:
                            data = far.recv(_CHUNK_BYTES)
                        except ssl.SSLWantReadError:  # part of a record, or one that holds no data
                            continue
                        if data.startswith(b"RTSP/1.0 3"):  # which may lead to a plain connection
                            self.failure = InputError(REDIRECTED)
                            return
                        self.congestion.see(data, time.monotonic())
                        near.sendall(data)
                    if not data:
                        return
