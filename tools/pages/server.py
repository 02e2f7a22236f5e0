"""Serving a page on loopback, to that page's own scripts and to no other site."""

import os
import re
import socket
import threading
from collections.abc import Callable, Mapping
from typing import Any

from flask import Flask, Response, abort, request
from werkzeug.exceptions import HTTPException
from werkzeug.serving import WSGIRequestHandler, make_server

from skyground.errors import SkygroundError, StreamError
from skyground.models.classes import CLASS_NAMES, PALETTE

HOST = "127.0.0.1"

# Any port is let through, since an SSH tunnel may end on another one.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
_CLASSES = [{"name": name, "colour": PALETTE[label].tolist()} for label, name in enumerate(CLASS_NAMES)]
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def _refuse_other_sites() -> None:
    """A site can reach loopback by pointing its own name at it (Host), or by asking from its own page (Origin)."""
    host = request.headers.get("Host", "")
    if not _OWN_HOST.fullmatch(host):
        abort(403, "this page answers only as 127.0.0.1 or localhost")
    if request.headers.get("Origin") not in (None, f"http://{host}"):
        abort(403, "requests from other sites are refused")


def _add_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    return response


class _QuietHandler(WSGIRequestHandler):
    timeout = 30  # seconds; frees the thread of a browser that stops reading

    def log(self, type: str, message: str, *args: object) -> None:
        """Pages ask many times a second."""


class PageServer:
    """Serves static/`page` at its root, from threads of its own. Without a `port` it tries `usual_port`, then any.

    `answers` are by a method and a path under /api, such as "POST edit".
    """

    def __init__(self, page: str, answers: Mapping[str, Callable[..., Any]], port: int | None, usual_port: int) -> None:
        app = Flask(__name__)
        app.config["MAX_CONTENT_LENGTH"] = 1 << 20
        app.add_url_rule("/", "page", lambda: app.send_static_file(page))
        for route, answer in {"GET classes": lambda: _CLASSES, **answers}.items():
            method, path = route.split()
            app.add_url_rule(f"/api/{path}", route, answer, methods=[method])
        app.before_request(_refuse_other_sites)
        app.after_request(_add_headers)
        app.register_error_handler(HTTPException, lambda error: ({"error": error.description}, error.code))
        for refusal in (SkygroundError, OSError):
            app.register_error_handler(refusal, lambda error: ({"error": str(error)}, 409))
        try:
            listener = socket.create_server((HOST, usual_port if port is None else port))
        except OSError as error:
            if port is not None:
                raise StreamError(f"cannot serve the page on port {port}: {os.strerror(error.errno or 0)}") from error
            listener = socket.create_server((HOST, 0))
        with listener:  # the server keeps a copy; left to bind by itself, it would exit the process on failure
            self.url = f"http://{HOST}:{listener.getsockname()[1]}/"
            self._server = make_server(HOST, 0, app, threaded=True, request_handler=_QuietHandler, fd=listener.fileno())
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.2,), name="page", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._server.shutdown()
        self._thread.join()
