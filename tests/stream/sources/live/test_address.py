from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skyground.configs.cameras import read_password
from skyground.errors import InputError
from skyground.stream.sources.live.address import is_live, parse_address


@settings(max_examples=300)
@given(
    st.text("@#%/?: a4", min_size=1, max_size=10),
    st.sampled_from(["10.0.0.5", "cam", "cam.local:554", "[::1]:8554"]),
    st.sampled_from(["", "/", "/live/1"]),
)
def test_a_raw_password_is_sent_to_the_right_host_or_refused_unseen(password, host, path):
    try:
        address = parse_address(f"rtsp://admin:{password}@{host}{path}")
    except InputError as error:
        assert "%40" in str(error) and "@" in password
        return
    assert address.name == f"rtsp://{host}{path}"
    assert {(urlsplit(url).username, urlsplit(url).netloc.rpartition("@")[2]) for url in address.urls} == {
        ("admin", host)
    }
    assert password in [unquote(urlsplit(url).password) for url in address.urls]


@pytest.mark.parametrize(
    ("source", "name", "url"),
    [
        ("RTSP://cam/a@b", "rtsp://cam/a@b", "rtsp://cam/a@b"),
        ("rtsp://10.0.0.5:554/a@b", "rtsp://10.0.0.5:554/a@b", "rtsp://10.0.0.5:554/a@b"),
        ("rtsp://me@corp.com:pw@cam.local/a", "rtsp://cam.local/a", "rtsp://me%40corp.com:pw@cam.local/a"),
        ("rtsp://admin:p@ss.word@10.0.0.5/a", "rtsp://10.0.0.5/a", "rtsp://admin:p%40ss.word@10.0.0.5/a"),
        ("http://cam/video?user=a&pwd=secret", "http://cam/video?...", "http://cam/video?user=a&pwd=secret"),
        ("rtsp://cam/user=a_password=secret_0.sdp", "rtsp://cam/user=a_...", "rtsp://cam/user=a_password=secret_0.sdp"),
        ("2", "/dev/video2", "/dev/video2"),
    ],
)
def test_the_name_is_safe_to_show(source, name, url):
    address = parse_address(source)
    assert (address.name, address.urls[0]) == (name, url)


@pytest.mark.parametrize(
    "source",
    [
        "rtps://admin:secret@cam/a",
        "rtsp:/admin:secret@cam/a",
        "admin:secret@cam/a",
        "rtsp://admin:secret",
        "rtsp://admin:secret@",
        "rtsp://admin:secret@10.0.0.5/a?mail=me@example.com",
    ],
)
def test_a_mistyped_address_is_refused_without_its_password(source):
    assert is_live(source)
    with pytest.raises(InputError) as caught:
        parse_address(source)
    assert "secret" not in str(caught.value)


def test_files_are_not_taken_for_cameras(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("1", "12:30@depot.mp4"):
        (tmp_path / name).touch()
    assert [source for source in ("0", "1", "0001", "12:30@depot.mp4", "missing.mp4") if is_live(source)] == ["0"]


def test_a_password_file_as_editors_save_it(tmp_path):
    (path := tmp_path / "password").write_bytes(b"\xef\xbb\xbf p w \r\n")
    assert read_password(path) == " p w "
    path.write_text("sécret", encoding="utf-16")
    assert read_password(path) == "sécret"
    path.write_text("sécret", encoding="latin-1")
    with pytest.raises(InputError, match="not UTF-8") as caught:
        read_password(path)
    assert caught.value.__context__ is None
