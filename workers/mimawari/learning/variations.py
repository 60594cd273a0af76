"""New examples made from known ones."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random

from mimawari.evaluation.examples import Example, bury
from mimawari.learning.pieces import span_kinds
from mimawari.scoring.passages import is_latin

_EMOJI = "😂🤣😊😍🙏👍❤✨😭😡🎉💕"
_LOOKALIKES = dict(zip("oieas", "0134$", strict=True))


def disguised(example: Example, random: Random) -> Example:
    """Respell a stretch as posters do. Fine comments too, or a disguise would be a label."""
    text = list(example.text)
    anywhere = random.randrange(len(text) + 1)
    start, end = random.choice(example.spans or [(anywhere, min(len(text), anywhere + 5))])
    style = random.random()
    if style < 0.2:
        return replace(example, text=example.text + random.choice(_EMOJI) * random.randint(1, 5))
    if style < 0.35 and end - start >= 2:
        return _split(example, random.sample(range(start + 1, end), min(end - start - 1, random.randint(1, 3))), random)
    if style < 0.55 and end - start >= 3:
        at = random.randrange(start + 1, end - 1)
        text[at] = "*" if text[at].isascii() else random.choice("○●〇")
    else:
        for at, character in enumerate(text[start:end], start):
            if "ぁ" <= character <= "ゖ" or "ァ" <= character <= "ヶ":
                text[at] = chr(ord(character) + (0x60 if character <= "ゖ" else -0x60))
            elif character == " " and style > 0.8:
                text[at] = random.choice("_.-")
            elif random.random() < 0.5:
                text[at] = _LOOKALIKES.get(character, character)
    return replace(example, text="".join(text))


def _split(example: Example, places: list[int], random: Random) -> Example:
    """With a separator before each of `places`."""
    separator = random.choice("/|.,・_-*\n")
    text = "".join(separator * (at in places) + character for at, character in enumerate(example.text))

    def moved(offset: int) -> int:
        return offset + sum(at < offset for at in places)

    return replace(example, text=text, spans=example.spans and tuple((moved(a), moved(b)) for a, b in example.spans))


def padded(example: Example, civil: Sequence[Example], random: Random) -> Example:
    """The example among about as much civil text as a passage can hold."""
    separator, room = (" ", random.randint(60, 280)) if is_latin(example.text) else ("。", random.randint(20, 80))
    texts = []
    while room > 0:
        texts.append(random.choice(civil).text[:room])
        room -= len(texts[-1]) + 6
    return bury(example, texts, separator, random)


def joined(first: Example, second: Example) -> Example:
    """Two abusive comments as one, which shows that each kind has its own words. Both must have `span_kinds`."""
    text = first.text.rstrip("。.") + (". " if is_latin(first.text) else "。")
    spans = (*(first.spans or ()), *((start + len(text), end + len(text)) for start, end in second.spans or ()))
    kinds = span_kinds(first) + span_kinds(second)
    return Example(text + second.text, 2, frozenset().union(*kinds), spans, span_kinds=kinds)


def spliced(first: Example, second: Example, random: Random) -> str:
    """Text of no known label, for a teacher to score: a stretch of the first gives way to one of the second."""
    (start, end), (left, right) = (_stretch(each, random) for each in (first, second))
    return first.text[:start] + second.text[left:right] + first.text[end:]


def _stretch(example: Example, random: Random) -> tuple[int, int]:
    if example.spans and random.random() < 0.7:
        return random.choice(example.spans)
    at = random.randint(0, len(example.text))
    return random.choice([(0, at), (at, len(example.text)), (at, at + random.randint(2, 6))])
