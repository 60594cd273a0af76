"""Whether pseudo-labels help. They are measured on people's labels alone, and are never held out themselves."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from mimawari.errors import MimawariError
from mimawari.evaluation.examples import Taught
from mimawari.events.text import essence
from mimawari.learning import gate, taught
from mimawari.learning.findings import Trial
from mimawari.learning.onward import train_on
from mimawari.scoring.build import built_like
from mimawari.scoring.bundle import Array, Bundle


def compare(
    parent: Bundle, own: Sequence[Taught], pseudo: Sequence[Taught], *, alone: bool, shows_progress: bool
) -> list[Trial]:
    """No training, the site's own labels, and those with each origin of pseudo-labels; and each origin `alone`."""
    training, held_out = taught.split(own)
    if not gate.can_tell(held_out):
        raise MimawariError(
            f"Pseudo-labels are measured on held-out labels of your own, {gate.FEWEST} of abuse and {gate.FEWEST} "
            f"fine ones at least, and {len(own):,} labels do not give that. Judge more comments first."
        )
    texts, pseudo = [each.example.text for each in held_out], besides(pseudo, own)

    def trial(name: str, labels: Sequence[Taught]) -> tuple[Trial, Array]:
        with TemporaryDirectory() as scratch:
            folder = Path(scratch)
            bundle = built_like(train_on(parent, labels, folder, shows_progress), parent, folder) if labels else parent
            scores = gate.scored(bundle, texts).toxicity
        return Trial(name, len(labels), gate.error(scores, held_out), gate.ranking(scores, held_out)), scores

    def compared(name: str, labels: Sequence[Taught]) -> Trial:
        found, scores = trial(name, labels)
        gain = gate.gain(usual_scores, scores, held_out)
        helps = gain.low > 0 and found.average_precision >= usual.average_precision
        return replace(found, gain_over_own_labels=gain, helps=helps)

    usual, usual_scores = trial("own", training)
    trials = [trial("none", [])[0], usual]
    for origin in dict.fromkeys(each.origin for each in pseudo):
        its = [each for each in pseudo if each.origin == origin]
        trials += [compared(origin, its)] if alone else []
        trials.append(compared(f"own + {origin}", [*its, *training]))
    return trials


def helpful(
    parent: Bundle, own: Sequence[Taught], pseudo: Sequence[Taught], shows_progress: bool
) -> tuple[list[Taught], list[Trial]]:
    """The pseudo-labels of each origin that measurably helps."""
    trials = compare(parent, own, pseudo, alone=False, shows_progress=shows_progress) if pseudo else []
    helping = {each.labels for each in trials if each.helps}
    return [each for each in besides(pseudo, own) if f"own + {each.origin}" in helping], trials


def besides(pseudo: Sequence[Taught], own: Sequence[Taught]) -> list[Taught]:
    """A person's label of a text stands, and a held-out text is not to be trained on under another's."""
    known = {essence(each.example.text) for each in own}
    return [each for each in pseudo if essence(each.example.text) not in known]
