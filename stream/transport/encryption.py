"""CURVE keys, kept as ZeroMQ certificates in a folder."""

import os
import struct
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import zmq
import zmq.auth
from zmq.auth.thread import ThreadAuthenticator
from zmq.utils import z85

from skyground.errors import OutputError, StreamError

PUBLISHER = "publisher"
SUBSCRIBER = "subscriber"


def make_keys(folder: Path) -> None:
    """A public `.key` and a `.key_secret` for the publisher and for its subscribers, readable by the owner alone."""
    if any(folder.glob("*.key*")):
        raise OutputError(f"{folder} holds keys already; choose another folder")
    umask = os.umask(0o077)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in (PUBLISHER, SUBSCRIBER):
            zmq.auth.create_certificates(folder, name)
    finally:
        os.umask(umask)


def secure_publisher(socket: zmq.Socket[bytes], folder: Path, cleanup: ExitStack) -> None:
    """Encrypts, and admits only subscribers whose public key is in a `.key` file of the folder."""
    socket.curve_secretkey = _read_keys(folder / f"{PUBLISHER}.key_secret")[1]
    socket.curve_server = True
    admitted = {_read_keys(path)[0] for path in folder.glob("*.key") if path.stem != PUBLISHER}
    if not admitted:
        raise StreamError(f"{folder} has no {SUBSCRIBER}.key, so nobody could subscribe")
    authenticator = ThreadAuthenticator(socket.context)
    authenticator.configure_curve_callback(
        credentials_provider=SimpleNamespace(callback=lambda _, key: key in admitted)
    )
    authenticator.start()
    cleanup.callback(authenticator.stop)


def secure_subscriber(socket: zmq.Socket[bytes], folder: Path) -> None:
    socket.curve_publickey, socket.curve_secretkey = _read_keys(folder / f"{SUBSCRIBER}.key_secret")
    socket.curve_serverkey = _read_keys(folder / f"{PUBLISHER}.key")[0]


def _read_keys(path: Path) -> tuple[bytes, bytes]:
    """The public key, and the secret key if the file is meant to hold one."""
    try:
        path.read_bytes()  # ZeroMQ says of a file that it may not read that it does not exist
        public, secret = zmq.auth.load_certificate(path)
        needed = (public, secret or b"") if path.suffix == ".key_secret" else (public,)
        if all(len(z85.decode(key)) == 32 for key in needed):
            return public, secret or b""
    except (FileNotFoundError, NotADirectoryError):
        raise StreamError(f"{path} is missing; make keys with `skyground keys`") from None
    except PermissionError:
        raise StreamError(f"this user may not read {path}; give a service its keys with LoadCredential=") from None
    except (ValueError, KeyError, IndexError, struct.error):
        pass
    raise StreamError(f"{path} is not a CURVE key; make keys with `skyground keys`")
