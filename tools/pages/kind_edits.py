"""Adding, renaming, moving and removing a key folder's own kinds. Ids never change, so only `kinds.txt` has to."""

from skyground.errors import InputError
from skyground.models.classes import CLASS_NAMES
from skyground.models.kinds import Kinds
from skyground.models.labelsets.legend import Legend, declare, spelling, with_shipped
from skyground.tools.pages.key_folder import KeyFolder

_PAGE_WORDS = ["mix", "any", *(f"any {name}" for name in CLASS_NAMES)]


def is_editable(name: str, legend: Legend, model: Kinds) -> bool:
    """A kind of the user's own that shares no id with another."""
    shared = {each for names in legend.names.values() if len(names) > 1 for each in names}
    return name in legend.kinds and name not in with_shipped(model) and name not in shared


def edit_kind(folder: KeyFolder, old: str | None, name: str, label: int) -> str:
    """Adds a kind, or puts it in the place of `old`. Returns its name as the legend spells it.

    A name that exists already joins the two kinds, so a class's own name removes `old` and keeps its class.
    """
    legend = folder.stored_legend()
    if old is not None and not is_editable(old, legend, folder.model):
        raise InputError(f"{old!r} is not one of this folder's own kinds")
    if spelling(name, _PAGE_WORDS):
        raise InputError(f'{name!r} cannot name a kind: on this page "mix" is void, and "any" is a whole class')
    kinds = declare({kind: its for kind, its in legend.kinds.items() if kind != old}, name, label, folder.model)
    name = spelling(name, kinds) or name
    names = {number: (name,) if each == (old,) else each for number, each in legend.names.items()}
    folder.save_legend(Legend(names, kinds, legend.path).joined(Legend.of({name: label})))
    return name


def renew_class_masks(folder: KeyFolder, kind: str) -> bool:
    """Of the keys that hold `kind`, which may have moved to another class. Says whether any changed."""
    legend, changed = folder.legend(), False
    its_ids = [number for number, title in legend.titles.items() if title == kind]
    for name in folder.names():
        ids = folder.read(name, legend)
        if ids is not None and any(number in ids for number in its_ids) and folder.is_at_odds(name, ids, legend):
            folder.store(name, *folder.encode(ids, legend))
            changed = True
    return changed
