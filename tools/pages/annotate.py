"""The annotation page: its requests, and their answers."""

import secrets
import threading
from collections import defaultdict
from typing import Any, Literal

from flask import Response, abort, request
from pydantic import Field, StrictInt

from skyground.configs.loading import Section, validate
from skyground.models.classes import CLASS_COUNT
from skyground.models.labelsets.legend import Legend
from skyground.tools.doubt import doubt_curve, next_to_label
from skyground.tools.pages.annotation import Annotation, vague_ids
from skyground.tools.pages.clip import Clip
from skyground.tools.pages.key_folder import KeyFolder
from skyground.tools.pages.kind_edits import edit_kind, is_editable, renew_class_masks
from skyground.tools.pages.marks import Mark, Segments
from skyground.tools.pages.server import PageServer
from skyground.tools.pages.snapshot import describe_kinds, pack

USUAL_PORT = 8766
WAIT_SECONDS = 0.3  # for a frame, before answering with the progress so far


class _Edit(Section):
    run: str
    action: Literal["paint", "remove", "undo", "redo"]
    position: StrictInt = 0
    kind: str | None = None  # None is mix
    mark: Mark = Segments()
    revision: str = ""  # of the folder, when the tab's frame was fetched


class _Kind(Section):
    run: str
    old: str | None = None  # the kind to change; None adds one
    name: str
    label: StrictInt = Field(ge=0, lt=CLASS_COUNT)


class AnnotationPage:
    def __init__(self, title: str, clip: Clip, folder: KeyFolder, port: int | None = None) -> None:
        self._title, self._clip, self._folder = title, clip, folder
        self._annotations: dict[str, Annotation] = defaultdict(lambda: Annotation(clip, folder))  # by tab
        self._last_edit = ("", "")  # its tab, and the revision that it left
        self._lock = threading.Lock()
        self._run = secrets.token_hex(8)  # a tab left open from an earlier run holds other segments

        answers: dict[str, Any] = {
            "GET frames/<int:position>": self._frame,
            "GET pictures/<int:position>": self._picture,
            "POST kinds": self._edit_kind,
            "POST edit": self._edit,
        }
        self._server = PageServer("annotate.html", answers, port, USUAL_PORT)
        self.url = self._server.url

    def close(self) -> None:
        self._server.close()
        with self._lock:  # lets a save that has begun finish
            self._run = ""

    def _frame(self, position: int) -> dict[str, Any]:
        """The overview; and the frame, once it is labelled, unless the tab `has` it as it is now."""
        is_ready = self._clip.wait_for(position, WAIT_SECONDS)
        with self._lock:
            revision = self._folder.revision()  # first, so that the labels are never older than it
            clip = self._overview(legend := self._folder.legend())
            tag = f"{self._run}-{revision}-{len(clip['keys'])}-{position}"  # labels follow from the keys met
            if not is_ready or request.args.get("has") in (tag, "all"):
                return {"clip": clip, "frame": None}
            stored, labels = self._clip[position], pack(self._annotations[_tab()].labels(position, legend), "u1")
        frame = {"tag": tag, "revision": revision, "name": stored.name, "snapshot": stored.snapshot}
        return {"clip": clip, "frame": frame | {"labels": labels}}

    def _picture(self, position: int) -> Response:
        return Response(self._clip[position].jpeg, mimetype="image/jpeg")

    def _edit(self) -> dict[str, Any]:
        edit = validate(_Edit, request.get_json(), "the edit")
        position: int | None = edit.position
        with self._lock:
            self._check_run(edit.run)
            annotation = self._annotations[_tab()]
            match edit.action:
                case "paint":
                    annotation.paint(edit.position, edit.mark, edit.kind)
                case "remove":
                    revision = self._folder.revision()
                    if edit.revision != revision and self._last_edit != (_tab(), revision):
                        abort(409, "another tab or program has just changed the masks; look again")
                    annotation.remove(edit.position)
                case "undo":
                    position = annotation.undo()
                case "redo":
                    position = annotation.redo()
            if position is not None:
                self._last_edit = (_tab(), self._folder.revision())
            return {"position": position}

    def _edit_kind(self) -> dict[str, Any]:
        kind = validate(_Kind, request.get_json(), "the kind")
        with self._lock:
            self._check_run(kind.run)
            name = edit_kind(self._folder, kind.old, " ".join(kind.name.split()), kind.label)
            if kind.old and renew_class_masks(self._folder, name):
                self._annotations.clear()  # their steps would put the old classes back
            return {"name": name, "clip": self._overview(self._folder.legend())}

    def _check_run(self, run: str) -> None:
        if not self._run or run != self._run:
            abort(409, "Skyground was restarted; try again")

    def _overview(self, legend: Legend) -> dict[str, Any]:
        annotation = self._annotations[_tab()]
        ready, keys = len(self._clip.names), annotation.keys()
        doubts = self._clip.doubts[:ready]
        kinds = describe_kinds(list(legend.titles.values()), legend.classes()[list(legend.names)].tolist())
        vague = vague_ids(legend, self._folder.model)
        for number, kind in zip(legend.names, kinds, strict=True):
            kind |= {"id": number, "any": number in vague, "own": is_editable(kind["name"], legend, self._folder.model)}
        return {
            "run": self._run,
            "title": self._title,
            "folder": str(self._folder.path),
            "count": self._clip.count,
            "ready": ready,
            "problem": self._clip.problem,
            "warnings": self._warnings(),
            "kinds": kinds,
            "keys": keys,
            "doubts": doubt_curve(doubts),
            "next": next_to_label(doubts, keys),
            "canUndo": bool(annotation.done),
            "canRedo": bool(annotation.undone),
        }

    def _warnings(self) -> list[str]:
        warnings = []
        if damage := self._clip.damage():
            warnings.append(f"The source is damaged, and frames that cannot be read are left out: {damage}")
        if outside := sorted(self._clip.missing() & self._folder.names()):
            more = f" and {len(outside) - 5} more" if len(outside) > 5 else ""
            warnings.append(f"Keys outside the chosen frames are kept, but not shown: {', '.join(outside[:5])}{more}")
        return warnings


def _tab() -> str:
    return request.args.get("tab", "")
