"""Cameras on loopback that offer Digest logins which FFmpeg cannot give."""

import hashlib
import re
import socketserver
import threading
from contextlib import contextmanager, suppress

import pytest

from skyground.errors import InputError
from skyground.stream.sources.live.address import parse_address
from skyground.stream.sources.live.camera import describe_camera

MD5 = 'Digest realm="camera", nonce="one", algorithm=MD5'
SHA = 'Digest realm="camera", nonce="two", algorithm="SHA-256"'


def md5(text):
    return hashlib.md5(text.encode()).hexdigest()


@contextmanager
def camera(scheme, offers):
    """Its URL, and whether each login was right. To a right one it answers 404."""
    logins = []

    class Handler(socketserver.StreamRequestHandler):
        disable_nagle_algorithm = True

        def handle(self):
            with suppress(OSError):
                while request := self.rfile.readline().decode():
                    head = b"".join(iter(lambda: self.rfile.readline().strip(b"\r\n"), b"")).decode()
                    if fields := dict(re.findall(r'(\w+)="([^"]*)"', head)):
                        target = md5(f"{request.split()[0]}:{fields['uri']}")
                        logins.append(fields["response"] == md5(f"{md5('admin:camera:secret')}:one:{target}"))
                    status = "404 Not Found" if fields and logins[-1] else "401 Unauthorized"
                    lines = [f"{request.split()[-1]} {status}", *re.findall(r"CSeq: \d+", head), "Content-Length: 0"]
                    for line in [*lines, *(f"WWW-Authenticate: {offer}" for offer in offers), ""]:
                        self.wfile.write(f"{line}\r\n".encode())  # so the answer comes in pieces

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"{scheme}://admin:secret@127.0.0.1:{server.server_address[1]}/cam", logins
        finally:
            server.shutdown()


@pytest.mark.parametrize("scheme", ["rtsp", "http"])
@pytest.mark.parametrize("offers", [[MD5], [MD5, SHA], [SHA, MD5], [f"{MD5}, {SHA}"]])
def test_it_logs_in_wherever_md5_is_offered(scheme, offers):
    with camera(scheme, offers) as (url, logins), pytest.raises(InputError, match="404"):
        describe_camera(parse_address(url))
    assert logins == [True]


@pytest.mark.parametrize("scheme", ["rtsp", "http"])
@pytest.mark.parametrize("offers", [[SHA], [SHA, 'Basic realm="camera"']])
def test_otherwise_it_names_the_cause(scheme, offers):
    with camera(scheme, offers) as (url, _), pytest.raises(InputError, match=r"SHA-256 Digest.*enable MD5"):
        describe_camera(parse_address(url))
