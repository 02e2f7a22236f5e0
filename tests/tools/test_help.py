import re

import cv2
import numpy as np
import pytest
from typer.main import get_command
from typer.testing import CliRunner

from skyground.tools.cli import build_app


def help_of(*command):
    return CliRunner().invoke(build_app(list(command)), [*command, "--help"]).output


def test_every_command_is_summarised_in_full_under_one_heading():
    listed = help_of().split("Using:")[1]
    assert "..." not in listed
    assert re.findall(r"(?m)^(\w+):$", listed) == ["Teaching", "Rebuilding"]
    assert sorted(re.findall(r"(?m)^  (\S+)", listed)) == sorted(get_command(build_app([])).commands)


@pytest.mark.parametrize("command", ["run", "info"])
def test_usage_shows_one_source(command):
    assert "..." not in help_of(command).splitlines()[0]


def test_the_encoders_scaling_is_explained():
    assert "The std" in help_of("train").split("--encoder-std")[1]


def test_every_option_is_explained_without_pythons_types():
    app = build_app([])
    for name, command in get_command(app).commands.items():
        assert [each.name for each in command.params if not each.help] == [], name
        assert not re.search(r"list\[| range>", help_of(name)), name


def test_messages_name_options_and_keep_a_name_on_one_line(cli, tmp_path):
    folder = tmp_path / "a\nb"
    folder.mkdir()
    (folder / "0.png").write_bytes(b"damaged")
    cv2.imwrite(str(tmp_path / "1.png"), np.zeros((48, 64, 3), np.uint8))
    (tmp_path / "1.png").rename(folder / "1.png")
    assert "a\\nb: --topic is for bags" in cli("info", folder, "--topic", "/x").stderr
    assert "a\\nb is partial" in cli("run", folder, "--preset", "paper", "--masks", tmp_path / "masks").stderr
