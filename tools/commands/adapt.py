"""`skyground adapt`: a bundle that knows your camera."""

from typing import Any

from skyground.models.classes import CLASS_NAMES, GROUND
from skyground.models.kinds import Kinds
from skyground.tools import options
from skyground.tools.evaluation.tables import table
from skyground.tools.signals import exit_on_sigterm
from skyground.tools.training.adaptation import adapt

_NOTABLE_LOSS = 2  # points of mIoU


@exit_on_sigterm()
@options.taken_from(adapt, options.source_options)
def command(**given: Any) -> None:
    """Teach a model your camera and your own kinds from a few labelled frames, and write a bundle for --model."""
    done, keys = adapt(**given), given["keys"]
    truth, before, after = "propagated, model-labelled masks" if keys else "their labels", done.before, done.after
    print(f"A trial that held out {done.held_out} of {done.frames} frames, scored on those against {truth}:\n")
    print(table(("Percent", "Before", "After"), [(title, before[title], after[title]) for title in after], 2))
    if keys:
        print("\nWhat the keys leave unpainted is not scored.")
    print(f"\nWrote {given['out']}, which learnt from all {done.frames}.")
    if not given["model"] and given["preset"] == "accurate":
        print("It has the settings of the preset accurate, for replay. For a live camera, adapt with --preset default.")
    if done.new_kinds:
        print(about_new_kinds(done.new_kinds))
        if before["mIoU"] - after["mIoU"] > _NOTABLE_LOSS:
            print("The trial's classes were worse than before. Label more frames, and check the new kinds' classes.")
    elif not any(after[title] > before[title] for title in {"mIoU", "Kind accuracy"} & after.keys()):
        print("The trial was no better than your old model. Keep that one, or label frames where it is wrong.")


def about_new_kinds(new: Kinds) -> str:
    text = f"New kinds: {', '.join(f'{name} ({CLASS_NAMES[label]})' for name, label in new.items())}."
    if passable := ", ".join(name for name, label in new.items() if label == GROUND):
        text += f"\nThe scan calls new ground passable ({passable}) unless a run's --config lists it in scan.blocking."
    return text
