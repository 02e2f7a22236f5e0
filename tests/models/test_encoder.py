import onnxruntime
import pytest

from skyground.errors import SettingsError
from skyground.models.encoder import Encoder


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_provider_that_is_listed_but_does_not_start_is_refused(monkeypatch):
    """A GPU build lists its providers whether or not their libraries are there, and then takes the CPU."""
    provider = "MIGraphXExecutionProvider"
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [provider, "CPUExecutionProvider"])
    with pytest.raises(SettingsError, match=f"could not start {provider}"):
        Encoder(provider=provider)
