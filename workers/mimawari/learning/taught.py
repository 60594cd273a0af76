"""Labels to train on from: what each counts for, where it came from, and which are held out."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from hashlib import sha256

from mimawari.evaluation.examples import Taught
from mimawari.events.text import essence

HELD_OUT = 0.3
_STRETCH = 20
"""In labels of one kind."""
_LARGEST_ARTICLE = 0.5


def distinct(labels: Iterable[Taught]) -> list[Taught]:
    """One of each text, with the weight of its heaviest copy and the label of its last. They must be in time order."""
    kept: dict[str, Taught] = {}
    for label in labels:
        earlier = kept.pop(key := essence(label.example.text), label)
        agrees = earlier.example.level == label.example.level
        kept[key] = replace(label, weight=max(label.weight, earlier.weight * agrees))
    return list(kept.values())


def split(labels: Sequence[Taught]) -> tuple[list[Taught], list[Taught]]:
    """Those to train on, and those held out: of each stretch of time, the articles that came last, whole.

    One cut would hold out all that is new, and so most in need of learning. Abuse and fine comments each fill their
    share. An article that would take over half of either is passed over.
    """
    articles: dict[object, list[Taught]] = {}
    for number, label in enumerate(labels):
        articles.setdefault(label.article or number, []).append(label)
    totals, passed, held, held_out = _kinds(labels), Counter[bool](), Counter[bool](), set()
    for name, its in reversed(articles.items()):
        adds = _kinds(its)
        due = {kind: min(totals[kind], (passed[kind] // _STRETCH + 1) * _STRETCH) for kind in adds}
        is_needed = any(held[kind] < HELD_OUT * due[kind] for kind in adds)
        passed += adds
        if is_needed and all(held[kind] + n <= _LARGEST_ARTICLE * totals[kind] for kind, n in adds.items()):
            held_out.add(name)
            held += adds
    sides: tuple[list[Taught], list[Taught]] = [], []
    for number, label in enumerate(labels):
        sides[(label.article or number) in held_out].append(label)
    return sides


def version(labels: Sequence[Taught]) -> str:
    rows = [(e.example.text, e.example.level, sorted(e.example.categories or ()), e.weight, e.origin) for e in labels]
    return sha256(repr(rows).encode()).hexdigest()[:12]


def _kinds(labels: Sequence[Taught]) -> Counter[bool]:
    return Counter(each.example.level == 2 for each in labels)
