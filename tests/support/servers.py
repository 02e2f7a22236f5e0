"""Cameras on loopback, for the tests and the live benchmarks."""

import io
import json
import signal
import socket
import ssl
import subprocess
import threading
import time
from base64 import b64encode
from contextlib import suppress
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import av
import cv2

ENCODERS = {
    "h264": ("libx264", "yuv420p", {"preset": "ultrafast", "tune": "zerolatency"}),
    "hevc": ("libx265", "yuv420p", {"preset": "ultrafast", "tune": "zerolatency", "x265-params": "log-level=none"}),
    "mjpeg": ("mjpeg", "yuvj420p", {"huffman": "default", "force_duplicated_matrix": "1", "qmax": "3"}),
}


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
    return value


def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def make_certificate(folder, name, subject="/CN=IP Camera", *, names=None, signer=None):
    """The path of NAME.pem, which has NAME.key beside it. Self-signed, as a camera's is, unless `signer` is given."""
    path = folder / f"{name}.pem"
    command = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
        "-days",
        "2",
    ]
    command += ["-subj", subject, "-out", path, "-keyout", path.with_suffix(".key")]
    command += ["-addext", f"subjectAltName={names}"] if names else []
    command += ["-CA", signer, "-CAkey", signer.with_suffix(".key")] if signer else []
    subprocess.run(command, check=True, capture_output=True)
    return path


def encode(pictures, codec="h264", rate=30, key_every=10, **options):
    """A Matroska file, as bytes."""
    name, pixels, defaults = ENCODERS[codec]
    file = io.BytesIO()
    with av.open(file, "w", format="matroska") as container:
        stream = container.add_stream(name, rate, defaults | options, pix_fmt=pixels, gop_size=key_every)
        stream.codec_context.thread_count = 1  # RTP cannot carry the sliced JPEGs that threads make
        for index, bgr in enumerate(pictures):
            if index == 0:
                stream.codec_context.height, stream.codec_context.width = bgr.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(bgr, format="bgr24")))
        container.mux(stream.encode())
    return file.getvalue()


class Background:
    """Calls `step` over and over in a thread, for the length of a `with` block."""

    def __enter__(self):
        self.stop = threading.Event()
        self._thread = threading.Thread(target=self._repeat, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.stop.set()
        self._thread.join()

    def _repeat(self):
        while not self.stop.is_set():
            with suppress(av.FFmpegError, OSError):
                self.step()
            self.stop.wait(0.1)


class RtspServer:
    """mediamtx. Anyone may feed it; with a `password`, only `admin` may read."""

    def __init__(self, program, folder, *, password=None, method="basic", udp=False, certificate=None):
        self.port = unused_port()
        self.url = f"rtsp://127.0.0.1:{self.port}/cam"
        reader = {"user": "admin", "pass": password} if password else {"user": "any"}
        settings = dict.fromkeys(("api", "metrics", "pprof", "playback", "rtmp", "hls", "webrtc", "srt"), False) | {
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp", "udp"] if udp else ["tcp"],
            "rtpAddress": f"127.0.0.1:{self.port & ~1}",
            "rtcpAddress": f"127.0.0.1:{self.port | 1}",
            "rtspAuthMethods": [method],
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                reader | {"permissions": [{"action": "read"}]},
            ],
            "paths": {"cam": {}},
        }
        if certificate:  # `url` stays plain, for the feeder
            port = unused_port()
            self.encrypted_url = f"rtsps://127.0.0.1:{port}/cam"
            settings |= {"rtspEncryption": "optional", "rtspsAddress": f"127.0.0.1:{port}"}
            settings |= {"rtspServerCert": str(certificate), "rtspServerKey": str(certificate.with_suffix(".key"))}
        self._command = [program, folder / f"mediamtx-{self.port}.yml"]
        self._command[1].write_text(json.dumps(settings))
        self._process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        self._process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        wait_until(self._listens)

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def stall(self):
        self._process.send_signal(signal.SIGSTOP)

    def resume(self):
        self._process.send_signal(signal.SIGCONT)

    def _listens(self):
        assert self._process.poll() is None, "mediamtx did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class Feeder(Background):
    """Sends an encoded clip round and round at its own pace, and finds the server again after a fault."""

    def __init__(self, url, clip, rate=30, *, leave_out=()):
        self._url, self._rate, self._leave_out = url, rate, leave_out
        self._source = av.open(io.BytesIO(clip))
        self._packets = [(bytes(packet), packet.is_keyframe) for packet in self._source.demux() if packet.size]
        self.feeding = threading.Event()

    def step(self):
        options = {"rtsp_transport": "tcp", "timeout": "2000000"}
        with av.open(self._url, "w", format="rtsp", options=options) as output:
            stream = output.add_stream_from_template(self._source.streams.video[0])
            began = time.monotonic()
            for number in count():
                if self.stop.wait(began + number / self._rate - time.monotonic()):
                    return
                place = number % len(self._packets)
                if place not in self._leave_out:
                    data, is_key = self._packets[place]
                    packet = av.Packet(data)
                    packet.stream, packet.time_base, packet.is_keyframe = stream, Fraction(1, self._rate), is_key
                    packet.pts = packet.dts = number
                    output.mux(packet)
                    self.feeding.set()


class LossyRelay(Background):
    """Stands between a reader and an RTSP server, and drops every `period`th RTP packet."""

    def __init__(self, server, period):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.settimeout(0.1)
        self._server_port, self._period = server.port, period
        self.url = f"rtsp://127.0.0.1:{self._listener.getsockname()[1]}/cam"

    def __exit__(self, *_):
        super().__exit__()
        self._listener.close()

    def step(self):
        with self._listener.accept()[0] as reader, socket.create_connection(("127.0.0.1", self._server_port)) as server:
            threading.Thread(target=self._forward, args=(reader, server), daemon=True).start()
            answers, packets = server.makefile("rb"), count(1)
            while not self.stop.is_set() and (first := answers.read(1)):
                if first != b"$":
                    reader.sendall(first + answers.read1())
                    continue
                header = answers.read(3)
                body = answers.read(int.from_bytes(header[1:], "big"))
                if header[:1] != b"\0" or next(packets) % self._period:
                    reader.sendall(first + header + body)

    @staticmethod
    def _forward(reader, server):
        with suppress(OSError):
            while request := reader.recv(4096):
                server.sendall(request)
            server.shutdown(socket.SHUT_RDWR)


class MjpegServer:
    """Serves `picture(number)`, an array or JPEG bytes, 30 times a second. It listens only inside `with`."""

    def __init__(self, picture, password=None, *, certificate=None, redirect=None, bytes_a_second=None):
        self.port = unused_port()
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.port}/video"
        self.requests = []  # the headers of each
        self._certificate, self._redirect, self.bytes_a_second = certificate, redirect, bytes_a_second
        self.picture = picture
        self._login = password and "Basic " + b64encode(f"admin:{password}".encode()).decode()

    def __enter__(self):
        self._stop = threading.Event()
        handler = type("Handler", (BaseHTTPRequestHandler,), {"do_GET": lambda request: self._serve(request)})
        handler.log_message = lambda *_: None
        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), handler)
        if self._certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self._certificate, self._certificate.with_suffix(".key"))
            self._server.socket = context.wrap_socket(self._server.socket, True, do_handshake_on_connect=False)
            self._server.handle_error = lambda *_: None
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._server.shutdown()
        self._server.server_close()

    def _serve(self, request):
        self.requests.append(request.headers)
        if self._redirect and request.path == "/video":
            request.send_response(302)
            request.send_header("Location", self._redirect)
            request.end_headers()
            return
        refused = self._login and request.headers["Authorization"] != self._login
        request.send_response(401 if refused else 200)
        request.send_header("WWW-Authenticate", 'Basic realm="camera"')
        request.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        request.end_headers()
        stop, numbers, queued = self._stop, count(), b""
        with suppress(OSError):
            while not refused and not stop.wait(1 / 30):
                picture = self.picture(next(numbers))
                jpeg = picture if isinstance(picture, bytes) else cv2.imencode(".jpg", picture)[1].tobytes()
                header = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                queued += header.encode() + jpeg + b"\r\n"
                share = self.bytes_a_second // 30 if self.bytes_a_second else len(queued)
                request.wfile.write(queued[:share])
                queued = queued[share:]
