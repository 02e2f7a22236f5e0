import pytest

from skyground.stream.sources.rendered import RenderedDrive


@pytest.fixture(scope="package")
def drive():
    return RenderedDrive(320, 240, count=40)


@pytest.fixture(scope="package")
def frames(drive):
    return list(drive)
