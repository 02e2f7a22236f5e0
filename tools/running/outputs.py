"""From the output options to a publisher and sinks."""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event
from typing import Annotated, Any

import typer
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from skyground.errors import SettingsError
from skyground.models.picture_files import PICTURE_SUFFIXES
from skyground.stream.loop import Run
from skyground.stream.recording import Recording, is_recording
from skyground.stream.sinks.masks import MaskWriter
from skyground.stream.sinks.overlay import OverlayWriter
from skyground.stream.sinks.recorder import Recorder
from skyground.stream.sinks.sink import Sink, protect_source
from skyground.stream.transport.publisher import Publisher
from skyground.stream.transport.sockets import DEFAULT_ENDPOINT
from skyground.tools import options
from skyground.tools.running.report import StateLog

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outputs:
    publish: Annotated[
        str | None,
        typer.Option(metavar="ENDPOINT", help=f"Where to publish; {DEFAULT_ENDPOINT} if no output is named."),
    ] = None
    wait_for: Annotated[
        int, typer.Option(min=0, help="Start when this many subscribers have joined; a replay then loses none.")
    ] = 0
    keys: Annotated[Path | None, typer.Option(help="Encrypt with the keys in this folder (`skyground keys`).")] = None
    insecure: Annotated[bool, typer.Option("--insecure", help="Publish beyond this machine without keys.")] = False
    masks: Annotated[Path | None, typer.Option(help="A folder for one PNG of class ids a frame.")] = None
    kind_masks: Annotated[Path | None, typer.Option(help="A folder for one PNG of kind ids a frame.")] = None
    overlay: Annotated[Path | None, typer.Option(help="Write a video with the kinds, things and map drawn in.")] = None
    record: Annotated[Path | None, typer.Option(help="An MCAP file for the results.")] = None
    record_ros: options.RecordRos = False
    overwrite: options.Overwrite = False
    view: Annotated[bool, typer.Option("--view", help="Show the results in a browser on this machine.")] = False
    view_port: options.ViewPort = None
    metrics_port: Annotated[int | None, typer.Option(min=1, max=65535, help="A port for Prometheus metrics.")] = None
    _inputs: list[Path] = field(default_factory=list, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if self.record_ros and not self.record:
            raise SettingsError("--record-ros adds to a recording; name one with --record OUT.mcap")

    @property
    def publishes(self) -> bool:
        asked_for = self.publish or self.wait_for or self.keys or self.insecure
        return bool(asked_for or not (self.masks or self.kind_masks or self.overlay or self.record))

    @property
    def shows(self) -> bool:
        return self.view or self.view_port is not None

    def protect(self, *sources: Path | None) -> None:
        """Names what the run reads. `start` refuses to write over it."""
        self._inputs.extend(filter(None, sources))

    @contextmanager
    def start(self, cameras: Sequence[str], count: int | None, stop: Event, view: Sink | None = None) -> Iterator[Run]:
        """A run whose heartbeat is going, with the sinks of all its cameras. `count` is None if it may drop frames."""
        paths = [path for camera in cameras for path in self._paths(camera, cameras)]
        for source in self._inputs:
            protect_source(source, self.record, *paths)
        with ExitStack() as resources:
            publisher = resources.enter_context(self._publisher(count is not None)) if self.publishes else None
            sinks = [view] if view else []
            if self.metrics_port is not None:
                from skyground.stream.sinks.metrics import Metrics

                sinks.append(resources.enter_context(Metrics(self.metrics_port)))
            resources.enter_context(logging_redirect_tqdm())
            bar = resources.enter_context(tqdm(total=count, unit=" frames", disable=None, leave=False))
            states = StateLog(live=count is None)
            yield resources.enter_context(
                Run(cameras, sinks=sinks, publisher=publisher, on_status=states, progress=bar.update, stop=stop)
            )

    def open_files(
        self, rates: Mapping[str, float], resources: ExitStack, sources: Mapping[str, Any] = {}, **header: Any
    ) -> tuple[Recorder | None, dict[str, list[Sink]]]:
        """The recorder, and the sinks of each camera in `rates`, which include it. `header` is for the recorder."""
        recorder = None
        if self.record:
            recorder = Recorder(self.record, overwrite=self.overwrite, ros=self.record_ros, **header)
            resources.enter_context(recorder).sources.update(sources)
        sinks: dict[str, list[Sink]] = {camera: [recorder] if recorder else [] for camera in rates}
        for camera, rate in rates.items():
            masks, kind_masks, overlay = self._paths(camera, rates)
            for folder, kinds in ((masks, False), (kind_masks, True)):
                if folder:
                    writer = MaskWriter(folder, self.overwrite, names=self._picture_names(), kinds=kinds)
                    sinks[camera].append(resources.enter_context(writer))
            if overlay:
                sinks[camera].append(resources.enter_context(OverlayWriter(overlay, rate, self.overwrite)))
        return recorder, sinks

    def _paths(self, camera: str, cameras: Collection[str]) -> tuple[Path | None, Path | None, Path | None]:
        """Of a camera's masks, its kind masks and its overlay. Each of several has its own."""
        masks, kind_masks, overlay = self.masks, self.kind_masks, self.overlay
        if len(cameras) > 1:
            masks = masks and masks / camera
            kind_masks = kind_masks and kind_masks / camera
            overlay = overlay and overlay.parent / f"{overlay.stem}-{camera}{overlay.suffix}"
        return masks, kind_masks, overlay

    def _picture_names(self) -> Iterator[str]:
        """Those that masks may take from the inputs."""
        for path in self._inputs:
            if is_recording(path):
                with Recording(path) as recording:
                    yield from (result.name for result in recording)
            else:
                files = path.iterdir() if path.is_dir() else [path]
                yield from (file.stem for file in files if file.suffix.lower() in PICTURE_SUFFIXES)

    def _publisher(self, lossless: bool) -> Publisher:
        publisher = Publisher(
            self.publish or DEFAULT_ENDPOINT,
            wait_for=self.wait_for,
            lossless=lossless and self.wait_for > 0,
            keys=self.keys,
            insecure=self.insecure,
        )
        waiting = f", once subscribers join (waiting for {self.wait_for})" if self.wait_for else ""
        log.info("Publishing on %s%s", publisher.endpoint, waiting)
        return publisher
