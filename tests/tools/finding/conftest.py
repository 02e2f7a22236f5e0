import json

import pytest
from typer.testing import CliRunner

from skyground.errors import SkygroundError
from skyground.tools.cli import build_app


@pytest.fixture
def find(tmp_path_factory, monkeypatch):
    """`find(path, "--blind")` is the command's outcome, with the `problem` that it ended in and its JSON `rows`."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))

    def run(*arguments, form="json"):
        outcome = CliRunner().invoke(build_app(["find"]), ["find", *map(str, arguments), "--format", form])
        if outcome.exception and not isinstance(outcome.exception, SkygroundError):
            raise outcome.exception
        outcome.problem = outcome.exception
        outcome.rows = json.loads(outcome.stdout) if form == "json" and outcome.stdout else None
        return outcome

    return run
