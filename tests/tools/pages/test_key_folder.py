"""A folder of key masks belongs to one source, and to one process at a time. A key's two masks always agree."""

import itertools
import os
import pathlib

import numpy as np
import pytest
from PIL import Image
from support.annotating import KINDS, masks

from skyground.errors import InputError, OutputError
from skyground.models.classes import GROUND, OBJECT, SOLID
from skyground.models.kinds import CLASSES_AS_KINDS, SHIPPED_KINDS
from skyground.models.labelsets.keys import read_keys
from skyground.models.labelsets.kinds_txt import legend_text
from skyground.models.labelsets.legend import Legend
from skyground.models.labelsets.png import encode_png, is_ours
from skyground.stream.frame import Frame
from skyground.tools.pages.key_folder import KeyFolder, open_key_folder
from skyground.tools.pages.kind_edits import edit_kind, renew_class_masks

MASK = encode_png(np.uint8([[0, 1]]))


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
        ({}, {"rotate": 180}, "without `rotate`"),
        ({"rotate": 180}, {}, "with `rotate` 180"),
        ({"topic": "/left"}, {"topic": "/right"}, "with `topic` /left"),
        ({}, {"track": 1}, "without `track`"),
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


@pytest.fixture
def keys(tmp_path):
    (tmp_path / "keys").mkdir()
    return tmp_path / "keys"


def save(folder, *names, key="a"):
    """A key of one row, with these kinds."""
    legend = folder.legend()
    ids = {title: number for number, title in legend.titles.items()}
    folder.store(key, *folder.encode(np.uint8([[ids[name] for name in names]]), legend))


def kinds_in(folder, key="a"):
    legend = folder.legend()
    labels = folder.read(key, legend)
    return None if labels is None else [legend.titles.get(label, label) for label in labels[0]]


def add(folder, name, label):
    return edit_kind(folder, None, name, label)


def row(path):
    return np.array(Image.open(path))[0].tolist()


def test_a_new_folder_has_the_model_s_ids_and_the_classes_beside_them(keys):
    save(KeyFolder(keys), "pavement", "person", "ground")
    assert (keys / "kinds.txt").read_text() == legend_text(Legend.of(SHIPPED_KINDS))
    assert (row(keys / "a.png"), row(keys / "kinds/a.png")) == ([GROUND, OBJECT, GROUND], [2, 10, 255])
    assert not any(map(is_ours, keys.rglob("*.png")))  # or a run that overwrites its masks would remove them


@pytest.mark.parametrize("other", [CLASSES_AS_KINDS, SHIPPED_KINDS, {"cone": OBJECT, "kerb": GROUND, **KINDS}])
def test_ids_keep_their_names_with_another_model(keys, other):
    first = KeyFolder(keys, KINDS)
    add(first, "kerb", GROUND)
    save(first, "kerb", "pole", "pavement")
    before, legend = masks(keys), (keys / "kinds.txt").read_text()
    second = KeyFolder(keys, other)
    save(second, *other, key="b")
    assert before.items() <= masks(keys).items()
    assert (keys / "kinds.txt").read_text().startswith(legend)
    for folder in (first, second):
        assert (kinds_in(folder), kinds_in(folder, "b")) == (["kerb", "pole", "pavement"], list(other))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_legend_typed_by_hand_keeps_its_ids_and_comments(keys, encoding):
    (keys / "kinds.txt").write_bytes("# ours\r\n0 void\r\n7 Bordstein ground\r\n40 Pavement".encode(encoding))
    (keys / "kinds").mkdir()
    (keys / "kinds/a.png").write_bytes(encode_png(np.uint8([[0, 7, 40]])))
    folder = KeyFolder(keys, KINDS)
    assert kinds_in(folder) == ["background", "Bordstein", "pavement"]
    save(folder, "Bordstein", "pavement", "sky")
    assert row(keys / "kinds/a.png") == [7, 40, 41]
    assert (keys / "kinds.txt").read_text().startswith("# ours\n0 void\n7 Bordstein ground\n40 Pavement\n41 sky sky\n")


def test_a_new_kind_is_added_once_and_never_changes_class(keys):
    folder = KeyFolder(keys, KINDS)
    assert [add(folder, name, SOLID) for name in ("lamp post", "Lamp Post", "solid")] == ["lamp post"] * 2 + ["solid"]
    for name, cause in [("lamp post", "kind of solid"), ("water", "kind of ground"), ("a|b", "cannot"), ("", "cannot")]:
        with pytest.raises(InputError, match=cause):
            add(folder, name, OBJECT)
    assert (keys / "kinds.txt").read_text().startswith(legend_text(Legend.of({**KINDS, "lamp post": SOLID})))


@pytest.mark.parametrize("name", ["mix", "Any", "any ground"])
def test_the_pages_own_words_name_no_kind(keys, name):
    with pytest.raises(InputError, match="cannot name a kind"):
        add(KeyFolder(keys), name, GROUND)


def test_a_kind_is_renamed_moved_and_removed_and_the_other_lines_stay(keys):
    (keys / "kinds.txt").write_text("# ours\n7 kerb ground  # by the gate\n8,Road\n")
    folder = KeyFolder(keys, KINDS)
    save(folder, "kerb", "road")
    for old, name, label in [("kerb", "curb", GROUND), ("curb", "curb", SOLID), ("curb", "solid", SOLID)]:
        assert renew_class_masks(folder, edit_kind(folder, old, name, label)) == (old == name)
        assert (kinds_in(KeyFolder(keys, KINDS)), row(keys / "a.png")) == ([name, "road"], [label, GROUND])
        assert read_keys(keys).legend.names[7] == (name,)
    assert (keys / "kinds.txt").read_text().startswith("# ours\n7 solid solid  # by the gate\n8,Road\n")
    with pytest.raises(InputError, match="not one of this folder's own"):
        edit_kind(folder, "road", "street", GROUND)


def test_a_class_that_was_edited_in_the_file_is_believed(keys, caplog):
    add(folder := KeyFolder(keys), "kerb", GROUND)
    save(folder, "kerb", "road")
    (keys / "kinds.txt").write_text((keys / "kinds.txt").read_text().replace("kerb ground", "kerb solid"))
    save(folder := KeyFolder(keys), *kinds_in(folder))
    assert (row(keys / "a.png"), "the kinds are believed" in caplog.text) == ([SOLID, GROUND], True)


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("class_names.txt", b"cow\ncalf", "part of an export"),
        ("kinds/a.png", encode_png(np.uint8([[0, 99]])), "the id 99"),
        ("kinds/a.png", encode_png(np.uint8([[0]])), "1x1, but its picture is 2x1"),
        ("kinds.txt", b"0 sky\n1 kerb", "needs a class"),
    ],
)
def test_a_folder_that_is_at_odds_with_itself_is_refused(keys, file, content, cause):
    save(KeyFolder(keys), "sky", "road")
    (keys / file).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        KeyFolder(keys)


class Killed(BaseException):
    pass


@pytest.mark.parametrize(
    ("before", "after"),
    [(None, "both"), ("both", "both"), ("classes", "both"), ("both", "classes"), ("both", None), ("kinds", "both")],
)
def test_a_kill_at_any_step_leaves_masks_that_agree(tmp_path, monkeypatch, before, after):
    def files(which, label, kind):
        classes, kinds = encode_png(np.uint8([[label, 5]])), encode_png(np.uint8([[kind, 255]]))
        return (classes if which in ("both", "classes") else None, kinds if which in ("both", "kinds") else None)

    def mortal(call):
        def act(*arguments, **options):
            if next(steps) >= last:
                raise Killed
            return call(*arguments, **options)

        return act

    old, new = files(before, GROUND, 2), files(after, OBJECT, 10)
    for last in itertools.count():
        keys, steps, killed = tmp_path / f"keys-{last}", itertools.count(), False
        keys.mkdir()
        (keys / "kinds.txt").write_text(legend_text(Legend.of(SHIPPED_KINDS)))
        folder = KeyFolder(keys)
        folder.store("a", *old)
        with monkeypatch.context() as patch:
            for name in ("replace", "unlink"):
                patch.setattr(pathlib.Path, name, mortal(getattr(pathlib.Path, name)))
            try:
                folder.store("a", *new)
            except Killed:
                killed = True
        whole = [old, new, (old[0], None), (new[0], None)] if "classes" in (before, after) or not after else [old, new]
        left = folder.load("a")
        assert left in [*whole, (None, old[1]), (None, new[1])]
        assert left != (None, None) or None in (before, after)
        assert KeyFolder(keys).load("a") in whole
        if not killed:
            assert (last > 1, left) == (True, new)
            break


def test_masks_are_checked_against_their_own_frames_which_may_vary_in_size(keys):
    def frames(*widths):
        for index, width in enumerate(widths):
            yield Frame(
                bgr=np.zeros((1, width, 3), np.uint8), index=index, stamp_ns=0, clock="media", name="zab"[index]
            )
        pytest.fail("it read further than it had to")

    save(KeyFolder(keys), "sky", "road")
    KeyFolder(keys).check_sizes(frames(2))
    KeyFolder(keys).check_sizes(frames(3, 2))
    with pytest.raises(InputError, match=r"a\.png is 2x1, but its picture is 3x1"):
        KeyFolder(keys).check_sizes(frames(3, 3))
