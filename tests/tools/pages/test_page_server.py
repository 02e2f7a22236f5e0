import http.client
import socket
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from skyground.errors import StreamError
from skyground.tools.pages.server import PageServer


@pytest.fixture(scope="module")
def port():
    with closing(PageServer("view.html", {}, 0, 0)) as server:
        yield urlsplit(server.url).port


def get(port, path="/", **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.headers, response.read()


@pytest.mark.parametrize("host", ["127.0.0.1:8765", "localhost:9000", "LOCALHOST", "[::1]:8765"])
def test_loopback_names_are_served_on_any_port_for_the_sake_of_tunnels(port, host):
    status, headers, body = get(port, Host=host, Origin=f"http://{host}")
    assert (status, b"Skyground" in body) == (200, True)
    assert "default-src 'self'" in headers["Content-Security-Policy"]


@pytest.mark.parametrize("path", ["/", "/api/classes", "/static/view.js"])
@pytest.mark.parametrize("host", ["site.example", "localhost.site.example", "127.0.0.1.site.example:8765", ""])
def test_any_other_host_is_refused(port, host, path):
    assert get(port, path, Host=host)[0] == 403


@pytest.mark.parametrize("origin", ["http://site.example", "null", "http://127.0.0.1:1"])
def test_any_other_origin_is_refused(port, origin):
    assert get(port, "/api/classes", Origin=origin)[0] == 403


def test_only_the_page_s_own_files_are_served(port):
    assert get(port, "/static/page.js")[0] == 200
    assert get(port, "/static/../server.py")[0] == 404


def test_a_named_port_that_is_taken_is_an_error(port):
    with pytest.raises(StreamError, match=f"port {port}: Address already in use"):
        PageServer("view.html", {}, port, 0)


def test_the_usual_port_gives_way_when_it_is_taken(port):
    with closing(PageServer("view.html", {}, None, port)) as server:
        other = urlsplit(server.url).port
        assert other != port
        assert get(other)[0] == 200


def test_closing_frees_the_port_though_a_client_holds_on(free_port):
    port = free_port()
    server = PageServer("view.html", {}, port, 0)
    with socket.create_connection(("127.0.0.1", port)):
        server.close()
        PageServer("view.html", {}, port, 0).close()
