"""A folder of key masks belongs to one source, and to one process at a time."""

import os

import numpy as np
import pytest

from skyground.errors import InputError, OutputError
from skyground.tools.pages.key_folder import encode_mask, open_key_folder

MASK = encode_mask(np.uint8([[0, 1]]))


@pytest.fixture(autouse=True)
def sources(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("one", "two"):
        (tmp_path / f"{name}.mp4").write_bytes(bytes(3_000_000) + name.encode() * 200_000)
        for folder, suffix in ((f"{name}-pictures", "png"), (f"{name}-bag", "db3")):
            (tmp_path / folder).mkdir()
            for k in range(40):
                (tmp_path / folder / f"drive_{k}.{suffix}").write_text(f"{name} {k}")


@pytest.fixture
def visit(tmp_path):
    def visit(source, store=False, keys="keys", **options):
        with open_key_folder(keys and tmp_path / keys, tmp_path / source, **options) as folder:
            if store:
                folder.store("000000", MASK)
            return folder.names()

    return visit


@pytest.mark.parametrize("kind", [".mp4", "-pictures", "-bag"])
def test_another_source_is_refused_even_in_the_same_place_and_a_moved_one_is_not(visit, tmp_path, kind):
    visit(f"one{kind}", store=True)
    (tmp_path / f"one{kind}").rename(tmp_path / f"moved{kind}")
    (tmp_path / f"two{kind}").rename(tmp_path / f"one{kind}")
    with pytest.raises(InputError, match="not made from"):
        visit(f"one{kind}", store=True)
    assert visit(f"moved{kind}") == {"000000"}


def test_a_folder_may_gain_and_lose_pictures(visit, tmp_path):
    visit("one-pictures", store=True)
    (tmp_path / "one-pictures/drive_0.png").unlink()
    (tmp_path / "one-pictures/added.png").write_text("new")
    assert visit("one-pictures")


@pytest.mark.parametrize(
    ("then", "now", "message"),
    [
        ({}, {"rotate": 180}, "without --rotate"),
        ({"rotate": 180}, {}, "with --rotate 180"),
        ({"topic": "/left"}, {"topic": "/right"}, "with --topic /left"),
        ({}, {"track": 1}, "without --track"),
    ],
)
def test_other_frames_of_the_same_file_are_refused(visit, then, now, message):
    visit("one.mp4", store=True, **then)
    with pytest.raises(InputError, match=message):
        visit("one.mp4", **now)
    assert visit("one.mp4", **then)


def test_a_folder_with_no_note_opens_and_is_bound_only_by_a_change(visit, tmp_path):
    (tmp_path / "keys").mkdir()
    (tmp_path / "keys/000005.png").write_bytes(MASK)
    assert visit("two.mp4") == visit("one.mp4") == {"000005"}
    visit("one.mp4", store=True)
    with pytest.raises(InputError, match="not made from"):
        visit("two.mp4")


def test_a_folder_that_notes_only_a_path_opens(visit, tmp_path):
    (tmp_path / "one-keys").mkdir()
    (tmp_path / "one-keys/000005.png").write_bytes(MASK)
    (tmp_path / "one-keys/.source").write_bytes(os.fsencode(tmp_path / "one.mp4"))
    assert visit("one.mp4", keys=None)
    with pytest.raises(InputError, match="not made from"):
        visit("two.mp4", keys="one-keys")
    (tmp_path / "one.mp4").rename(tmp_path / "one.mov")
    with pytest.raises(OutputError, match="pass --keys"):
        visit("one.mov", keys=None)
    assert visit("one.mov", keys="one-keys")


def test_a_folder_in_use_is_refused(visit, tmp_path):
    with open_key_folder(tmp_path / "keys", tmp_path / "one.mp4"), pytest.raises(OutputError, match="keys"):
        visit("one.mp4")
