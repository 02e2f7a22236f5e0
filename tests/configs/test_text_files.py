import pytest

from skyground.configs.cameras import load_cameras, read_password
from skyground.errors import SkygroundError
from skyground.stream.geometry.calibration import load_calibration
from skyground.stream.geometry.lens_files import load_lens
from skyground.stream.sources.files.timestamps import read_timestamps
from skyground.stream.sources.live.tls import Trust


def trust(path):
    return Trust(str(path))


@pytest.mark.parametrize("read", [load_calibration, load_lens, load_cameras, read_timestamps, read_password, trust])
def test_a_huge_file_is_refused_by_its_limit(tmp_path, read):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(3 << 30)  # sparse, so it takes no room
    with pytest.raises(SkygroundError, match=r"huge: it is over the limit of \d+ MB"):
        read(tmp_path / "huge")
