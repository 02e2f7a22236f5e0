"""The annotation page: its requests, and their answers."""

import secrets
import threading
from collections import defaultdict
from typing import Any, Literal

import cv2
from flask import abort, request
from pydantic import StrictInt

from skyground.configs.loading import Section, validate
from skyground.tools.pages.annotation import MIX, Annotation
from skyground.tools.pages.clip import Clip
from skyground.tools.pages.key_folder import KeyFolder
from skyground.tools.pages.server import PageServer, create_app
from skyground.tools.pages.snapshot import pack, shown_size

USUAL_PORT = 8766
PATIENCE = 0.3  # seconds to wait for a frame before answering with the progress so far


class _Edit(Section):
    run: str
    action: Literal["paint", "remove", "undo", "redo"]
    position: StrictInt = 0
    label: StrictInt = MIX
    segments: tuple[StrictInt, ...] = ()
    revision: str = ""  # of the folder, when the tab's frame was fetched


class AnnotationPage:
    def __init__(self, title: str, clip: Clip, folder: KeyFolder, port: int | None = None) -> None:
        self._title, self._clip, self._folder = title, clip, folder
        self._annotations: dict[str, Annotation] = defaultdict(lambda: Annotation(clip, folder))  # by tab
        self._last_edit = ("", "")  # its tab, and the revision that it left
        self._lock = threading.Lock()
        self._run = secrets.token_hex(8)  # a tab left open from an earlier run holds other segments

        app = create_app("annotate.html")
        app.add_url_rule("/api/clip", "clip", self._overview)
        app.add_url_rule("/api/frames/<int:position>", "frame", self._frame)
        app.add_url_rule("/api/edit", "edit", self._edit, methods=["POST"])
        self._server = PageServer(app, port, USUAL_PORT)
        self.url = self._server.url

    def close(self) -> None:
        self._server.close()
        with self._lock:  # lets a save that has begun finish
            self._run = ""

    @property
    def _tab(self) -> str:
        return request.args.get("tab", "")

    @property
    def _annotation(self) -> Annotation:
        return self._annotations[self._tab]

    def _overview(self) -> dict[str, Any]:
        return {
            "run": self._run,
            "revision": self._folder.revision(),
            "title": self._title,
            "folder": str(self._folder.path),
            "count": self._clip.count,
            "ready": len(self._clip.names),
            "problem": self._clip.problem,
            "keys": self._annotation.keys(),
            "canUndo": bool(self._annotation.done),
            "canRedo": bool(self._annotation.undone),
        }

    def _frame(self, position: int) -> dict[str, Any]:
        if not self._clip.wait_for(position, PATIENCE):
            return {"clip": self._overview(), "frame": None}
        with self._lock:
            return self._describe(position)

    def _edit(self) -> dict[str, Any]:
        edit = validate(_Edit, request.get_json(), "the edit")
        position = edit.position
        with self._lock:
            if not self._run or edit.run != self._run:
                abort(409, "Skyground was restarted; try again")
            match edit.action:
                case "paint":
                    self._annotation.paint(position, edit.segments, edit.label)
                case "remove":
                    revision = self._folder.revision()
                    if edit.revision != revision and self._last_edit != (self._tab, revision):
                        abort(409, "another tab or program has just changed the masks; look again")
                    self._annotation.remove(position)
                case "undo":
                    position = self._annotation.undo()
                case "redo":
                    position = self._annotation.redo()
            self._last_edit = (self._tab, self._folder.revision())
            return {"position": position}

    def _describe(self, position: int) -> dict[str, Any]:
        overview = self._overview()  # first, so that the labels are never older than its revision
        stored = self._clip[position]
        size = shown_size(stored.result.width, stored.result.height)
        labels = cv2.resize(self._annotation.labels(position), size, interpolation=cv2.INTER_NEAREST_EXACT)
        frame = {
            "name": stored.name,
            "snapshot": stored.snapshot,
            "labels": pack(labels, "u1"),
            "labelColumns": size[0],
        }
        return {"clip": overview, "frame": frame}
