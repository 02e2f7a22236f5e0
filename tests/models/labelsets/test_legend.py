"""kinds.txt, as people type and save it."""

import pytest

from skyground.errors import InputError
from skyground.models.classes import GROUND, SOLID
from skyground.models.kinds import CLASSES_AS_KINDS, SHIPPED_KINDS
from skyground.models.labelsets.folders import find_legend
from skyground.models.labelsets.kinds_txt import legend_text, read_legend
from skyground.models.labelsets.legend import Legend, make_legend, with_new_kinds

CLEAN = "2 road|trail\n7 feu tricoloré solid\n8 pavement\n"


def read(tmp_path, content, **options):
    (tmp_path / "kinds.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_legend(tmp_path / "kinds.txt", **options)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        "# mine\n\n 2\tRoad | trail  # either\n07  feu\xa0tricolore\u0301  SOLID\n8 Pavement ground\n255 void",
        'id,name,class\n2,road|trail,\n7,"feu tricoloré",solid\n,,\n8,pavement,\n',
        "2: road|trail\n7 = feu tricoloré (solid)\n8; pavement\n8 pavement",
    ],
)
def test_every_way_of_typing_it_reads_alike(tmp_path, content):
    listed = read(tmp_path, content)
    assert listed.names == {2: ("road", "trail"), 7: ("feu tricoloré",), 8: ("pavement",)}
    assert listed.kinds == {"road": GROUND, "trail": GROUND, "feu tricoloré": SOLID, "pavement": GROUND}
    assert read(tmp_path, legend_text(listed)) == listed


@pytest.mark.parametrize("kinds", [CLASSES_AS_KINDS, {**SHIPPED_KINDS, "flying object": SOLID, "2nd kerb": GROUND}])
def test_a_models_legend_reads_back(tmp_path, kinds):
    listed = read(tmp_path, legend_text(Legend.of(kinds)))
    assert (list(listed.names.values()), listed.kinds) == ([(name,) for name in kinds], kinds)


def test_another_tools_names_with_no_class_read_back_as_they_were_reported(tmp_path, caplog):
    given = ["wet ground", "static (Object)", "lane #1", "lane #2", "a|b", "speed bump", "Road"]
    listed = make_legend(tmp_path / "kinds.txt", {n: [name] for n, name in enumerate(given)}, {}, classless=True)
    names = [name for (name,) in listed.names.values()]
    assert names == ["wet_ground", "static_(Object)", "lane_1", "lane_2", "a_b", "speed bump", "road"]
    assert len(caplog.records) == 5 and "'lane #2' is called 'lane_2'" in caplog.text
    assert read(tmp_path, legend_text(listed), classless=True) == listed


@pytest.mark.parametrize(("name", "kind"), [("wet ground", "wet ground"), ("lane #2", "lane_2")])
def test_such_a_name_can_be_given_a_class(tmp_path, name, kind):
    assert make_legend(tmp_path, {7: [name]}, with_new_kinds({}, [f"{kind}=ground"])).kinds == {kind: GROUND}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("7 kerb", "needs a class; write '7 kerb CLASS'"),
        ("7 pavment", "or is it 'pavement'"),
        ("7 kerb grund", "'kerb grund' is a new kind"),
        ("7 pole object", "line 1: 'pole' is a kind of solid, not of object"),
        ("7 kerb ground\n8 Kerb solid", "line 2: 'kerb' is a kind of ground"),
        ("7 road\n7 trail", "id 7 is road already"),
        ("kerb ground", "expected an id"),
        ("255 road", "255 is for what is not labelled"),
        ("7 road|", "name is missing"),
        ("7 a\x07b ground", "cannot name a kind"),
        ("7 unknown object", "cannot name a kind"),
        ("7 Vertical solid", "cannot name a kind"),
        ("# nothing", "lists no kind"),
        ("7 é ground".encode("cp1252"), "save it as UTF-8"),
        pytest.param("".join(f"{n} k{n} ground\n" for n in range(60)), "at most 64", id="too many"),
    ],
)
def test_a_mistake_is_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_a_class_may_come_from_the_model_or_the_command_line(tmp_path):
    assert read(tmp_path, "7 kerb", known=with_new_kinds(SHIPPED_KINDS, ["kerb=ground"])).kinds == {"kerb": GROUND}
    with pytest.raises(InputError, match="NAME=CLASS"):
        with_new_kinds(SHIPPED_KINDS, ["kerb"])


def test_two_legends_of_one_folder_must_agree(tmp_path):
    (tmp_path / "kinds").mkdir()
    read(tmp_path / "kinds", "7 road")
    assert find_legend(tmp_path, SHIPPED_KINDS).names == {7: ("road",)}
    read(tmp_path, "7 trail")
    with pytest.raises(InputError, match="different names"):
        find_legend(tmp_path, SHIPPED_KINDS)
