import json
import re
from pathlib import Path

from skyground.configs.settings import Settings


def test_the_manual_gives_every_setting_with_its_default():
    manual = (Path(__file__).parents[2] / "docs/settings.md").read_text()
    listed = {name: json.loads(value) for name, value in re.findall(r"^\| `(\w+\.\w+)` \| `(.*?)`", manual, re.M)}
    tables = Settings().model_dump(mode="json")
    assert listed == {f"{table}.{name}": value for table in tables for name, value in tables[table].items()}
