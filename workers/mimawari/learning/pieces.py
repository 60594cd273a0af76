"""Examples as the model is shown them: folded, in the passages that serving scores, with a target for each head."""

from collections.abc import Iterator
from dataclasses import replace
from math import nan

from mimawari.evaluation.examples import Example
from mimawari.events.scores import TOXICITY_HEADS
from mimawari.events.text import fold, origins
from mimawari.scoring.passages import cut

_STRENGTHS = (0.0, 0.4, 1.0)
_WINDOW_BYTES = 480


def strength(example: Example) -> float:
    return _STRENGTHS[example.level] if example.strength is None else example.strength


def targets(example: Example) -> list[float]:
    """One target a toxicity head, NaN where the corpus does not say."""
    abusive = strength(example)
    if example.categories is None:
        return [abusive] + [nan] * (len(TOXICITY_HEADS) - 1)
    kinds = [abusive * (head in example.categories) for head in TOXICITY_HEADS[1:-1]]
    return [abusive, *kinds, float("profanity" in example.categories)]


def span_kinds(example: Example) -> tuple[frozenset[str], ...]:
    """Empty where several spans share several categories, since nothing says which is which."""
    spans, kinds = example.spans or (), example.categories
    return example.span_kinds or ((kinds,) * len(spans) if kinds and (len(spans) == 1 or len(kinds) == 1) else ())


def folded(example: Example) -> Example:
    text = fold(example.text)
    if example.level == 0:
        return replace(example, text=text)
    spans = example.spans
    if spans and text != example.text:
        sources = origins(example.text)
        inside = ([at for at, (source, _) in enumerate(sources) if start <= source < end] for start, end in spans)
        spans = tuple((some[0], some[-1] + 1) for some in inside if some)
    return replace(example, text=text, spans=spans or None)


def pieces(example: Example) -> Iterator[Example]:
    """A folded example's passages. One that holds none of the labelled abuse is a fine one from the same site."""
    if example.spans is None:
        if len(example.text.encode()) <= _WINDOW_BYTES:  # Or the abuse could lie beyond what is read.
            yield example
        return
    for start, end in cut(example.text):
        text = example.text[start:end]
        spans = tuple((max(a, start) - start, min(b, end) - start) for a, b in example.spans if a < end and start < b)
        yield replace(example, text=text, spans=spans) if spans or not example.spans else Example(text, 0)
