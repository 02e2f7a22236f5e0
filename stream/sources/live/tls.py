"""Encrypted connections to a camera. They are made here, since what FFmpeg checks depends on its version and build."""

import hashlib
import re
import socket
import ssl
from collections.abc import Callable
from pathlib import Path

from skyground.configs.text_files import decode_text
from skyground.errors import InputError

_PEM = re.compile(r"-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----", re.DOTALL)
_SWITCH = {"1": True, "true": True, "yes": True, "on": True, "0": False, "false": False, "no": False, "off": False}
_MOST_BYTES = 4 << 20
_FINGERPRINT_PREFIX = re.compile(r"\s*sha-?256( fingerprint)?[:=]", re.IGNORECASE)  # ours, and `openssl x509`'s


class Trust:
    """Whose certificates are accepted."""

    def __init__(self, trusted: str | None, folder: Path = Path(), options: dict[str, str] | None = None) -> None:
        """`trusted` is a fingerprint, or a file of certificates in `folder`. It replaces the system's authorities.

        FFmpeg's TLS options are removed from `options`, and have their meaning here.
        """
        options = options or {}
        verify = _SWITCH.get(options.pop("tls_verify", options.pop("verify", "1")).lower())
        if verify is None:
            raise InputError("the option tls_verify is true or false")
        self.verify = verify or trusted is not None
        self.file: Path | None = None
        self._pins: set[str] = set()
        self._strict, self._lenient = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._lenient.check_hostname, self._lenient.verify_mode = False, ssl.CERT_NONE
        for context in (self._strict, self._lenient):
            context.set_ciphers("DEFAULT")  # Python's own list has none that older cameras offer
        authorities = options.pop("ca_file", options.pop("cafile", None))
        if (trusted := authorities if trusted is None else trusted) is not None:
            if digits := _fingerprint_digits(trusted):
                self._pins = {f"sha256:{digits}"}
            else:
                self.file = folder / Path(trusted).expanduser()
                self._load(self.file)
        certificate, key = options.pop("cert_file", None), options.pop("key_file", None)
        if certificate:  # for a camera that asks its clients for one
            self._identify(folder / certificate, folder / key if key else None)

    def connect(self, dial: Callable[[], socket.socket], host: str) -> ssl.SSLSocket:
        if not self._pins and not self._strict.get_ca_certs():  # slow, so not before they are needed
            self._strict.load_default_certs()
        try:
            return (self._strict if self.verify else self._lenient).wrap_socket(dial(), server_hostname=host)
        except ssl.SSLCertVerificationError as error:
            reason = error.verify_message.rstrip(".")
        # A camera's own certificate seldom names its address and has often expired, but it can be known by sight.
        link = self._lenient.wrap_socket(dial(), server_hostname=host)
        shown = fingerprint(link.getpeercert(binary_form=True) or b"")
        if shown in self._pins:
            return link
        link.close()
        if self._pins and not self.file:
            reason = "it is not the one that you named"
        raise InputError(
            f"its certificate is not trusted ({reason}), so no password was sent; if it is your camera's, "
            f'give `trust` {shown} or, in a file of cameras, trust = "{shown}"'
        )

    def _identify(self, certificate: Path, key: Path | None) -> None:
        try:
            for context in (self._strict, self._lenient):
                context.load_cert_chain(certificate, key, password="")
        except OSError:
            raise InputError(f"cannot read a certificate and its unencrypted key from {certificate}") from None

    def _load(self, path: Path) -> None:
        try:
            with path.open("rb") as file:
                data = file.read(_MOST_BYTES + 1)
            if len(data) > _MOST_BYTES:
                raise OSError(0, f"it is over the limit of {_MOST_BYTES >> 20} MB")
            text = decode_text(data, "replace")  # DER is no text
            for der in [ssl.PEM_cert_to_DER_cert(pem) for pem in _PEM.findall(text)] or [data]:
                self._strict.load_verify_locations(cadata=der)
                self._pins.add(fingerprint(der))
        except (ssl.SSLError, ValueError):
            raise InputError(f"{path} holds no certificate; export the camera's as PEM or DER") from None
        except OSError as error:
            raise InputError(f"cannot read the certificate file {path}: {error.strerror}") from None


def fingerprint(der: bytes) -> str:
    return f"sha256:{hashlib.sha256(der).hexdigest()}"


def _fingerprint_digits(text: str) -> str | None:
    """Browsers and OpenSSL write them in pairs, with colons or spaces between."""
    prefix = _FINGERPRINT_PREFIX.match(text)
    digits = re.sub(r"[:\s]", "", text[prefix.end() if prefix else 0 :]).lower()
    if re.fullmatch("[0-9a-f]{64}", digits):
        return digits
    if prefix or re.fullmatch("[0-9a-f]{32,}", digits):
        raise InputError("a certificate's fingerprint is sha256: and 64 hexadecimal digits")
    return None
