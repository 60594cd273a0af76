"""Labels to train on from: what each counts for, where it came from, and which are held out."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from hashlib import sha256

from mimawari.evaluation.examples import Taught
from mimawari.events.text import essence

HELD_OUT = 0.3
_STRETCH = 20
"""In labels of one kind."""


def distinct(labels: Iterable[Taught]) -> list[Taught]:
    """One of each text, with the weight of its heaviest copy and the label of its last. They must be in time order."""
    kept: dict[str, Taught] = {}
    for label in labels:
        earlier = kept.pop(key := essence(label.example.text), label)
        agrees = earlier.example.level == label.example.level
        kept[key] = replace(label, weight=max(label.weight, earlier.weight * agrees))
    return list(kept.values())


def split(labels: Sequence[Taught], trained: Collection[int] = ()) -> tuple[list[Taught], list[Taught]]:
    """Those to train on, and those held out: of each stretch of time, the articles that came last, whole.

    One cut would hold out all that is new, and so most in need of learning. Abuse and fine comments each fill their
    share. An article with a verdict that was `trained` on stays on that side.
    """
    totals, sizes = _kinds(labels), Counter((each.article, each.example.level == 2) for each in labels)
    # One story can be most of what there is to learn from, and then it is divided by time alone.
    large = {name for (name, kind), n in sizes.items() if n > totals[kind] / 10 and n > min(10, totals[kind] / 2)}
    units: list[int | str] = [n if e.article in large or not e.article else e.article for n, e in enumerate(labels)]
    articles: dict[int | str, list[Taught]] = {}
    for unit, label in zip(units, labels, strict=True):
        articles.setdefault(unit, []).append(label)
    passed, held, held_out = Counter[bool](), Counter[bool](), set()
    for unit, its in reversed(articles.items()):
        adds = _kinds(its)
        due = {kind: min(totals[kind], (passed[kind] // _STRETCH + 1) * _STRETCH) for kind in adds}
        if any(held[kind] < HELD_OUT * due[kind] for kind in adds) and not any(e.verdict in trained for e in its):
            held_out.add(unit)
            held += adds
        passed += adds
    sides: tuple[list[Taught], list[Taught]] = [], []
    for unit, label in zip(units, labels, strict=True):
        sides[unit in held_out].append(label)
    return sides


def version(labels: Sequence[Taught]) -> str:
    rows = [(e.example.text, e.example.level, sorted(e.example.categories or ()), e.weight, e.origin) for e in labels]
    return sha256(repr(rows).encode()).hexdigest()[:12]


def _kinds(labels: Sequence[Taught]) -> Counter[bool]:
    return Counter(each.example.level == 2 for each in labels)
