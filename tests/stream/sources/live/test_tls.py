"""Where a camera's password may go, against real TLS servers on loopback."""

import re
import select
import socket
import ssl
import subprocess
import threading
import time
from contextlib import ExitStack, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.media import write_video
from support.samples import pictures, which_picture
from support.servers import Feeder, MjpegServer, RtspServer, encode, make_certificate
from support.watching import first_frame
from typer import Typer
from typer.testing import CliRunner

from skyground.configs.cameras import load_cameras
from skyground.errors import InputError
from skyground.stream.sources.live.address import parse_address
from skyground.stream.sources.live.camera import RefusedError, describe_camera
from skyground.tools.commands import info, run
from skyground.tools.running.feeds import camera_address


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    authority = make_certificate(folder, "authority", "/CN=Authority")
    return {
        "authority": authority,
        "own": make_certificate(folder, "own"),
        "own, by address": make_certificate(folder, "address", "/CN=127.0.0.1"),
        "signed": make_certificate(folder, "signed", names="IP:127.0.0.1", signer=authority),
        "signed for another": make_certificate(folder, "another", names="IP:127.0.0.2", signer=authority),
    }


def serving(certificate=None, password="secret", **options):
    return MjpegServer(lambda number: pictures()[number % 30], password, certificate=certificate, **options)


def login(url):
    return url.replace("://", "://admin:secret@")


def shows_a_picture(url, **settings):
    return which_picture(first_frame(parse_address(login(url), **settings)).bgr) is not None


def refusal(url, **settings):
    with pytest.raises(RefusedError, match="certificate is not trusted") as caught:
        describe_camera(parse_address(login(url), **settings))
    assert "secret" not in str(caught.value) and caught.value.__context__ is None
    return str(caught.value)


@pytest.mark.parametrize("kind", ["own", "own, by address", "signed"])
def test_an_unknown_certificate_is_sent_nothing_until_the_advice_is_followed(certificates, kind):
    with serving(certificates[kind]) as server:
        advice = re.search(r"`trust` (\S+)", refusal(server.url))[1]
        assert "not the one that you named" in refusal(server.url, trust="sha256:" + "0" * 64)
        refusal(server.url, trust=str(certificates["signed for another"]))
        assert server.requests == []
        assert shows_a_picture(server.url, trust=advice)
        assert server.requests[-1]["Host"] == f"127.0.0.1:{server.port}"


def test_a_certificate_is_named_as_people_have_it(certificates, tmp_path):
    pem = certificates["own"].read_text()
    (tmp_path / "windows.crt").write_text("subject=é\r\n" + pem.replace("\n", "\r\n"), encoding="utf-16")
    (tmp_path / "binary.cer").write_bytes(ssl.PEM_cert_to_DER_cert(pem))
    printed = subprocess.check_output(["openssl", "x509", "-noout", "-fingerprint", "-sha256"], input=pem, text=True)
    with serving(certificates["own"]) as server:
        for trust in (str(certificates["own"]), "windows.crt", "binary.cer", printed, printed.split("=")[1]):
            assert shows_a_picture(server.url, trust=trust, folder=tmp_path)


@pytest.mark.parametrize("named_by", ["system", "trust", "ca_file"])
def test_an_authority_vouches_only_for_the_address_in_the_certificate(certificates, monkeypatch, named_by):
    authority = str(certificates["authority"])
    if named_by == "system":
        monkeypatch.setenv("SSL_CERT_FILE", authority)
    settings = {"system": {}, "trust": {"trust": authority}, "ca_file": {"options": {"ca_file": authority}}}[named_by]
    with serving(certificates["signed"]) as right, serving(certificates["signed for another"]) as wrong:
        assert shows_a_picture(right.url, **settings)
        assert "mismatch" in refusal(wrong.url, **settings)
    assert wrong.requests == []


@pytest.mark.parametrize("method", ["basic", "digest"])
def test_rtsps_is_refused_and_then_trusted(certificates, program, tmp_path, method):
    with (
        RtspServer(
            program("mediamtx"), tmp_path, password="secret", method=method, certificate=certificates["own"]
        ) as server,
        Feeder(server.url, encode(pictures())) as feeder,
    ):
        assert feeder.feeding.wait(30)
        advice = re.search(r"`trust` (\S+)", refusal(server.encrypted_url))[1]
        assert shows_a_picture(server.encrypted_url, trust=advice)


@pytest.mark.parametrize("first", [None, "signed"])
def test_a_redirect_is_checked_too(certificates, monkeypatch, first):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates["authority"]))
    for kind in ("own", "signed for another"):
        with serving(certificates[kind]) as target, serving(certificates.get(first), redirect=target.url) as server:
            assert "redirects" in refusal(server.url)
        assert target.requests == []
    with (
        serving(certificates["signed"], None) as target,
        serving(certificates.get(first), redirect=target.url) as server,
    ):
        assert shows_a_picture(server.url)


def test_a_redirect_within_a_trusted_camera_keeps_the_trust_and_the_password(certificates):
    with serving(certificates["own"], redirect="/moved") as server:
        assert shows_a_picture(server.url, trust=str(certificates["own"]))


def answer_once(listener, answer, heard):
    with listener.accept()[0] as client, suppress(OSError):
        heard.append(client.recv(4096).decode())
        for piece in (answer[:3], answer[3:]):
            client.sendall(piece.encode())
            time.sleep(0.05)


@pytest.mark.parametrize(("first", "second"), [("rtsp", "rtsps"), ("rtsps", "rtsp"), ("rtsp", "rtsp")])
def test_rtsp_names_the_camera_and_takes_no_password_through_a_redirect(certificates, first, second):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificates["signed"], certificates["signed"].with_suffix(".key"))
    listener, settings, heard = socket.create_server(("127.0.0.1", 0)), {}, []
    if first == "rtsps":
        listener, settings = context.wrap_socket(listener, True), {"trust": str(certificates["authority"])}
    with listener, socket.create_server(("127.0.0.1", 0)) as target:
        url = f"{first}://127.0.0.1:{listener.getsockname()[1]}/cam"
        answer = (
            f"RTSP/1.0 302 Moved\r\nCSeq: 1\r\nLocation: {second}://127.0.0.1:{target.getsockname()[1]}/cam\r\n\r\n"
        )
        threading.Thread(target=answer_once, args=(listener, answer, heard), daemon=True).start()
        with pytest.raises(RefusedError, match="redirects"):
            describe_camera(parse_address(login(url), **settings))
        assert not select.select([target], [], [], 0)[0]
    assert heard[0].startswith(f"OPTIONS {url} ")


def test_a_password_works_over_udp(program, tmp_path):
    with (
        RtspServer(program("mediamtx"), tmp_path, password="secret", udp=True) as server,
        Feeder(server.url, encode(pictures())) as feeder,
    ):
        assert feeder.feeding.wait(30)
        assert shows_a_picture(server.url, transport="udp")


def test_a_playlist_is_followed_only_without_a_password_or_tls(certificates, tmp_path, monkeypatch):
    write_video(tmp_path / "a.ts", pictures()[:10])
    (tmp_path / "live.m3u8").write_text("#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\na.ts\n")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with serving() as proxy, ThreadingHTTPServer(("127.0.0.1", 0), handler) as server, ExitStack() as running:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        running.callback(server.shutdown)
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.port}")
        monkeypatch.delenv("no_proxy", raising=False)
        url = f"http://127.0.0.1:{server.server_port}/live.m3u8"
        assert describe_camera(parse_address(url))["size"] == "160x128"
        assert proxy.requests == []
        with pytest.raises(InputError, match="playlist"):
            describe_camera(parse_address(login(url)))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificates["own"], certificates["own"].with_suffix(".key"))
        server.get_request = lambda: (context.wrap_socket(server.socket.accept()[0], True), ("127.0.0.1", 0))
        with pytest.raises(InputError, match="playlist"):
            describe_camera(parse_address(url.replace("http", "https"), trust=str(certificates["own"])))


def test_a_proxy_is_used_only_when_the_camera_names_it(certificates, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates["authority"]))
    with ExitStack() as servers:
        proxy, plain, encrypted = (
            servers.enter_context(serving(one, None)) for one in (None, None, certificates["signed"])
        )
        moved = [servers.enter_context(serving(redirect=target.url)) for target in (plain, encrypted)]
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.port}")
        monkeypatch.delenv("no_proxy", raising=False)
        assert all(shows_a_picture(server.url) for server in (plain, encrypted, *moved))
        assert proxy.requests == []
        assert shows_a_picture(plain.url, options={"http_proxy": f"http://127.0.0.1:{proxy.port}"})
        assert proxy.requests


def test_a_file_of_cameras_takes_trust_and_booleans(certificates, tmp_path):
    (tmp_path / "own.pem").write_bytes(certificates["own"].read_bytes())
    with serving(certificates["own"]) as server:

        def describe(setting):
            (tmp_path / "rig.toml").write_text(f'[cameras.a]\nsource = "{login(server.url)}"\n{setting}')
            return describe_camera(camera_address(load_cameras(tmp_path / "rig.toml")["a"], tmp_path))

        assert describe('trust = "own.pem"\noptions = { icy = false, user_agent = "robot" }')["size"] == "160x128"
        assert (server.requests[-1]["User-Agent"], server.requests[-1]["Icy-MetaData"]) == ("robot", None)
        assert describe("options = { tls_verify = false }")["size"] == "160x128"
        for setting, message in {
            "options = { tls_verify = true }": "certificate is not trusted",
            "options = { tls_verfy = true }": "no option 'tls_verfy'",
            'options = { tls_verify = "maybe" }': "true or false",
            'options = { probesize = "lots" }': "value of the option probesize",
            'trust = "sha256:abc"': "64 hexadecimal digits",
            'trust = "absent.pem"': "cannot read the certificate file",
            'trust = "rig.toml"': "holds no certificate",
        }.items():
            with pytest.raises(InputError, match=message):
                describe(setting)


def test_a_devices_options_are_known_and_trust_needs_encryption():
    assert parse_address("0", options={"video_size": "640x480", "framerate": "30", "input_format": "mjpeg"})
    with pytest.raises(InputError, match="not encrypted"):
        parse_address("rtsp://127.0.0.1/cam", trust="0" * 64)


def test_the_commands_take_trust(certificates):
    app = Typer()
    app.command("info")(info.command)
    app.command("run")(run.command)
    with serving(certificates["own"]) as server:
        shown = CliRunner().invoke(app, ["info", login(server.url), "--trust", str(certificates["own"])])
        refused = CliRunner().invoke(
            app, ["run", login(server.url), "--trust", str(certificates["own"].with_suffix(".key"))]
        )
    assert "160x128" in shown.output
    assert "holds no certificate" in str(refused.exception)


def test_no_output_replaces_a_file_that_a_camera_needs(tmp_path):
    app = Typer()
    app.command("run")(run.command)
    (password := tmp_path / "password.mcap").write_text("secret")
    with serving(password="another") as server:
        source = server.url.replace("://", "://admin@")
        done = CliRunner().invoke(
            app, [source, "--password-file", str(password), "--record", str(password), "--overwrite"]
        )
    assert "would replace" in str(done.exception) and password.read_text() == "secret"
