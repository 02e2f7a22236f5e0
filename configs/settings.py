"""The labeler's settings. The values here are the `default` preset's; docs/settings.md explains each."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from skyground.configs.loading import Section, overlay, read_toml, validate
from skyground.errors import SettingsError

PRESETS = Path(__file__).with_name("presets")
LEAST_ENCODER_PIXELS, MOST_PIXELS = 56 * 56, 1280 * 720
DEPLOYMENT_TABLES = ("scan", "runtime")  # these belong to the robot, so no bundle records them


def _on_a_level(height: float) -> float:
    if height not in (0, 0.1, 0.2, 0.3, 0.4, 0.5):
        raise ValueError(f"a level is 0, 0.1, 0.2, 0.3, 0.4 or 0.5, not {height}")
    return height


Height = Annotated[float, AfterValidator(_on_a_level)]
Share = Annotated[float, Field(ge=0, le=1)]
FeatureGroup = Literal[
    "lab",
    "colour",
    "texture",
    "surroundings",
    "location",
    "perspective",
    "flow",
    "flow_gradient",
    "displacement",
    "encoder",
]


class PictureSettings(Section):
    pixels: int = Field(default=320 * 240, ge=128 * 96, le=MOST_PIXELS)
    brighten: bool = False


class FlowSettings(Section):
    method: Literal["dis-lk", "dis", "farneback"] = "dis-lk"
    finest_scale: int = Field(default=1, ge=0, le=1)
    patch_stride: int = Field(default=3, ge=1, le=8)
    descents: int = Field(default=8, ge=1, le=100)
    refinements: int = Field(default=0, ge=0, le=50)
    blur: int = Field(default=0, ge=0, le=8)


class SegmenterSettings(Section):
    merge_limit: float = Field(default=1800, gt=0)
    size_cost: float = Field(default=5, gt=0)
    least_area: int = Field(default=12, ge=1, le=1000)
    most_segments: int = Field(default=1200, ge=16, le=20_000)
    smoothness: float = Field(default=10, ge=0)
    inertia: float = Field(default=40, ge=0)
    drift: float = Field(default=200, gt=0)
    encoder_weight: float = Field(default=0.3, ge=0, le=4)
    kind_cost: float = Field(default=150, ge=0)
    hysteresis: float = Field(default=2.3, ge=1)


class HierarchySettings(Section):
    levels: tuple[Height, ...] = Field(default=(0.0,), min_length=1)


class EncoderSettings(Section):
    pixels: int = Field(default=480 * 14 * 14, ge=LEAST_ENCODER_PIXELS, le=MOST_PIXELS)
    first_scale: float = Field(default=2.5, ge=1, le=4)
    obstacle_odds: float = Field(default=1, ge=1, le=100)

    @property
    def first_pixels(self) -> int:
        """For a single picture or a first frame, which no earlier view can help."""
        return round(self.pixels * self.first_scale)


class KeyFrameSettings(Section):
    every_s: float = Field(default=0.4, gt=0, le=60)
    busy_every_s: float = Field(default=0.2, gt=0, le=60)
    change: Share = 0.2
    latency_s: float = Field(default=0.09, ge=0, le=1)
    memory: float = Field(default=0.5, ge=0, lt=1)


class WindowSettings(Section):
    frames: int = Field(default=25, ge=1, le=250)
    recent: int = Field(default=1, ge=1)
    conviction: Share = 0.55
    object_conviction: Share = 0.5


class ScanSettings(Section):
    """By default every kind blocks but those of the ground, and water does too."""

    blocking: tuple[str, ...] = ()  # more kinds that do
    passable: tuple[str, ...] = ()  # kinds that do not


class RuntimeSettings(Section):
    scorer: Literal["bitmask", "tl2cgen"] = "bitmask"
    provider: str = "CPUExecutionProvider"


class TrainingSettings(Section):
    features: tuple[FeatureGroup, ...] = Field(default=("lab", "flow", "encoder"), min_length=1)
    levels: tuple[Height, ...] = Field(default=(0.0, 0.1), min_length=1)
    augmented_copies: int = Field(default=1, ge=0)
    rows_per_picture: int = Field(default=200, ge=1)
    learn_from_mixed: bool = True
    object_weight: float = Field(default=1, gt=0)
    boosting_rounds: int = Field(default=8, ge=1)
    learning_rate: float = Field(default=0.15, gt=0, le=1)
    leaves: int = Field(default=16, ge=2, le=32)
    least_leaf_rows: int = Field(default=400, ge=1)
    leaf_penalty: float = Field(default=100, ge=0)
    clip_frames: int = Field(default=48, ge=8)
    clip_weight: float = Field(default=1, gt=0)
    self_training_rounds: int = Field(default=0, ge=0)


class AdaptingSettings(Section):
    """All but `penalty` and `hold` stand in for the training settings of the same name."""

    penalty: float = Field(default=0.03, gt=0)
    hold: float = Field(default=1, ge=0)
    boosting_rounds: int = Field(default=10, ge=1)
    learning_rate: float = Field(default=0.05, gt=0, le=1)
    least_leaf_rows: int = Field(default=100, ge=1)
    clip_weight: float = Field(default=0.2, gt=0)
    self_training_rounds: int = Field(default=5, ge=1)


class Settings(Section):
    picture: PictureSettings = PictureSettings()
    flow: FlowSettings = FlowSettings()
    segmenter: SegmenterSettings = SegmenterSettings()
    hierarchy: HierarchySettings = HierarchySettings()
    encoder: EncoderSettings = EncoderSettings()
    key_frames: KeyFrameSettings = KeyFrameSettings()
    window: WindowSettings = WindowSettings()
    scan: ScanSettings = ScanSettings()
    runtime: RuntimeSettings = RuntimeSettings()
    training: TrainingSettings = TrainingSettings()
    adapting: AdaptingSettings = AdaptingSettings()

    def changed(self, changes: dict[str, Any], origin: object = "settings") -> "Settings":
        return validate(Settings, overlay(self.model_dump(), changes), origin)

    def configured(self, config: Path | str | None) -> "Settings":
        """These settings under a user's TOML file, if there is one."""
        return self if config is None else self.changed(read_toml(Path(config)), config)


def load_preset(name: str) -> Settings:
    names = sorted(path.stem for path in PRESETS.glob("*.toml"))
    if name not in names:
        raise SettingsError(f"there is no preset {name!r}; choose one of: {', '.join(names)}")
    return Settings().changed(read_toml(PRESETS / f"{name}.toml"), f"preset {name}")
