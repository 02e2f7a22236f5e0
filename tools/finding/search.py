"""Answers a question from indices: the seconds that match, merged into spans and ranked."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from skyground.arrays import F64, I64
from skyground.errors import InputError, SettingsError
from skyground.models.classes import CLASS_NAMES, OBJECT
from skyground.models.kinds import CLASSES_AS_KINDS
from skyground.models.labelsets.legend import spelling
from skyground.stream.geometry.thing import Thing
from skyground.stream.transport.health import DEGRADED_SHARE
from skyground.tools.cells import counted, printable
from skyground.tools.finding.detections import metres_to, seconds_to
from skyground.tools.finding.index import Index, IndexedCamera

_UNCERTAIN_SHARE = 0.1  # of the seconds that match otherwise; a fixed confidence would suit one model only
_LONGEST_GAP = 1  # seconds without a match inside a span


@dataclass(frozen=True)
class Question:
    """All that is asked holds in one second, and for one thing."""

    kinds: Sequence[str] = ()  # any of these kinds or classes
    within: float | None = None
    contact: float | None = None
    moving: bool = False
    uncertain: bool = False
    blind: bool = False

    def __post_init__(self) -> None:
        for name, value, unit in ("within", self.within, "metres"), ("contact", self.contact, "seconds"):
            if value is not None and not 0 < value < math.inf:
                raise SettingsError(f"`{name}` must be more than 0 {unit}, not {value:g}")

    @property
    def figure(self) -> str:
        """The index's column that ranks the finds."""
        if self.contact:
            return "contact_s"
        if self.within:
            return "nearest_m"
        if self.blind:
            return "blind"
        return "share" if (self.kinds or self.moving) and not self.uncertain else "confidence"

    @property
    def sign(self) -> int:
        """The figure times this is least for the best find."""
        return -1 if self.figure in ("share", "blind") else 1

    def names(self, view: IndexedCamera) -> list[str]:
        """Those of the kinds that the view's model has, as it spells them."""
        known = {**CLASSES_AS_KINDS, **view.kinds}
        return [name for kind in self.kinds if (name := spelling(kind.strip(), known))]

    def is_about(self, thing: Thing, view: IndexedCamera) -> bool:
        named = {thing.kind, CLASS_NAMES[OBJECT]}.intersection(self.names(view)) or not self.kinds
        near = metres_to(thing) <= (self.within or math.inf) and seconds_to(thing) <= (self.contact or math.inf)
        return bool(named and near and (thing.is_moving or not self.moving))

    def objections(self, view: IndexedCamera) -> Iterator[tuple[str, bool]]:
        """Why the view cannot answer, and whether it still answers in part."""
        known = {**view.kinds, **CLASSES_AS_KINDS}
        for kind in self.kinds:
            if not spelling(kind.strip(), known):
                yield f"the model has no kind {kind!r}; it has {', '.join(known)}", bool(self.names(view))
        if self.within and view.range_min is None:
            yield "`within` needs metres; label again with a calibration", False
        elif not view.has_map and (self.kinds or self.moving) and 0 < (self.within or 0) < (view.range_min or 0):
            least = math.ceil(10 * (view.range_min or 0)) / 10
            yield f"Skyground 0.2 placed no thing nearer than {least:g} m; label again, or ask for that", False
        if self.contact and view.has_contact is False:
            yield "`contact` needs times to contact, which Skyground 0.2 and single pictures lack; label again", False
        if self.moving and not view.has_motion:
            yield "`moving` needs motion, which Skyground 0.1 and single pictures do not give; label again", False
        for name in self.names(view):
            if known[name] != OBJECT and (self.moving or self.within or self.contact):
                things = ", ".join(kind for kind, label in known.items() if label == OBJECT)
                yield f"{name} is no thing, so it has neither a distance nor motion; the things are {things}", False


@dataclass(slots=True, eq=False)
class Moment:
    index: Index
    view: IndexedCamera
    second: int
    frame: int
    value: float  # of the question's figure


class Find(NamedTuple):
    start: int  # seconds, as --start and --end count them
    end: int
    best: Moment


class Answer:
    """The finds, best first."""

    def __init__(self, question: Question, indices: Sequence[Index], problems: list[str]) -> None:
        """What kept some recordings out of the search is added to `problems`. If all, it is raised."""
        self.question = question
        self.views = _answerable(question, indices, problems)
        parts = [_matches(question, index, view) for index, view in self.views]
        owners = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        rows = np.concatenate(parts)
        if question.uncertain:
            kept = np.argsort(rows[:, 3], kind="stable")[: math.ceil(len(rows) * _UNCERTAIN_SHARE)]
            owners, rows = owners[kept], rows[kept]
        order = np.lexsort((rows[:, 0], owners))
        self._owners, self._values = owners[order], rows[order, 2]
        self._seconds, self._frames = rows[order, :2].astype(np.int64).T

        apart = (np.diff(self._owners, prepend=-1) > 0) | (np.diff(self._seconds, prepend=0) > 1 + _LONGEST_GAP)
        firsts = np.flatnonzero(apart)
        costs = question.sign * self._values
        bests = np.lexsort((costs, np.cumsum(apart)))[firsts]
        spans = np.stack([firsts, np.append(firsts, len(apart))[1:], bests], axis=1)
        self._spans: I64 = spans[np.argsort(costs[bests], kind="stable")]  # rows: the first, past the last, the best

    def __len__(self) -> int:
        return len(self._spans)

    def finds(self, limit: int | None = None) -> list[Find]:
        firsts, ends, bests = self._spans[:limit].T
        seconds = self._seconds[firsts].tolist(), (self._seconds[ends - 1] + 1).tolist()
        return list(map(Find, *seconds, self._moments(bests)))

    def spread(self, count: int, limit: int | None = None) -> list[Moment]:
        """Each find's best moment and then, up to `count` in all, others evenly spread over the finds."""
        firsts, ends, bests = self._spans[:limit][:count].T
        rest = np.setdiff1d(np.fromiter(chain.from_iterable(map(range, firsts, ends)), np.int64), bests)
        places = np.linspace(0, len(rest) - 1, min(count - len(bests), len(rest))).round().astype(np.int64)
        return self._moments(np.append(bests, rest[places]))

    def _moments(self, rows: I64) -> list[Moment]:
        columns = (column[rows].tolist() for column in (self._owners, self._seconds, self._frames, self._values))
        return [Moment(*self.views[owner], *figures) for owner, *figures in zip(*columns, strict=True)]


def _answerable(question: Question, indices: Sequence[Index], problems: list[str]) -> list[tuple[Index, IndexedCamera]]:
    views = []
    objections: dict[str, dict[str, None]] = {}
    known: dict[object, list[tuple[str, bool]]] = {}  # most recordings are alike
    for index in indices:
        for view in index.views:
            alike = (*view.kinds.items(), view.has_motion, view.range_min, view.has_contact, view.has_map)
            if alike not in known:
                known[alike] = list(question.objections(view))
            for objection, _ in known[alike]:
                objections.setdefault(objection, {})[str(index.recording)] = None
            if all(in_part for _, in_part in known[alike]):
                views.append((index, view))
    for objection, (first, *others) in objections.items():
        which = first + f" and {counted(len(others), 'other')}" * bool(others)
        problems.append(printable(f"{which}: {objection}"))
    names = {*CLASS_NAMES, *(name for _, view in views for name in view.kinds)}
    if not (views and all(spelling(kind.strip(), names) for kind in question.kinds)):
        raise InputError("; also ".join(problems))
    return views


def _matches(question: Question, index: Index, view: IndexedCamera) -> F64:
    """Nx4: second, frame, the question's figure and confidence, once for each second."""
    names = question.names(view) or [CLASS_NAMES[OBJECT]] * bool(question.moving or question.contact)
    table, figure = "presences" if names else "seconds", question.figure
    source, tests, values = table, ["camera = ?"], list[object]([view.camera])
    if names:
        source += " JOIN seconds USING (camera, second)" * question.blind
        tests += [f"kind IN ({', '.join('?' * len(names))})", "only_moving = ?"]
        values += [*names, question.moving]
    for column, most in ("nearest_m", question.within), ("contact_s", question.contact):
        if most:
            tests.append(f"{table}.{column} <= ?")
            values.append(most)
    if question.blind:
        tests.append(f"blind > {DEGRADED_SHARE}")
    elif figure == "confidence" and not names:
        tests.append("blind < 0.5")  # a covered lens has nothing in it to correct
    column = figure if figure == "blind" else f"{table}.{figure}"
    query = f"SELECT second, {column}_frame, {column}, {table}.confidence FROM {source} WHERE {' AND '.join(tests)}"
    with index.connect() as database:
        rows = np.fromiter(chain.from_iterable(database.execute(query, values)), np.float64).reshape(-1, 4)
    if len(names) > 1:
        rows = rows[np.argsort(question.sign * rows[:, 2], kind="stable")]
        rows = rows[np.unique(rows[:, 0], return_index=True)[1]]
    return rows
