"""One normal form of text for the model and the rules, with a way back to the offsets as sent."""

import re
import unicodedata
from collections.abc import Iterable

_PUNCTUATION = re.compile(r"[\s!-/:-@\[-`{-~、。・「」〜]+")

Span = tuple[int, int]

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_VOICING = "\u3099\u309a"
_JAPANESE = "[ぁ-ヿ一-鿿々○●〇]"
# Blank fillers and the replacement character: not classed as invisible, yet used to split a word.
_FILLERS = "\u115f\u1160\u3164\uffa0\u2800\ufffd"
# A voicing mark joins the kana before it; spaces between Japanese characters, and repeated ones, go. So does a line
# break between Japanese characters if one of them is all of its line, as in text written downwards.
# Each branch starts with a literal, which lets the engine skip ordinary text quickly.
_JOINS = re.compile(
    f"[{_VOICING}]| (?<={_JAPANESE} ) *(?={_JAPANESE})| (?<=  ) *"
    f"|\n(?<={_JAPANESE}\n)(?={_JAPANESE})(?:(?<!..\n)|(?=.(?!.)))"
)


def storable(text: str) -> str:
    """Replace NUL and lone surrogates with U+FFFD, one for one."""
    return _UNSTORABLE.sub("\ufffd", text)


class _Folds(dict[int, str]):
    """What each character folds to, worked out on first sight."""

    def __missing__(self, code: int) -> str:
        folded = _fold_character(chr(code))
        if code < 0x20000:  # Bounds the table, whatever is sent.
            self[code] = folded
        return folded


def _fold_character(character: str) -> str:
    if character == "\n":
        return character
    if character != "\r" and character.isspace():
        return " "
    if character in "゛゜":
        return _VOICING["゛゜".index(character)]
    if character in _FILLERS or unicodedata.category(character) in ("Cc", "Cf", "Cs"):
        return ""
    parts = unicodedata.normalize("NFKD", character).casefold()
    if len(parts) > 8:  # Ligatures of whole phrases would multiply the cost of scoring.
        return character
    kept = (part for part in parts if part in _VOICING or unicodedata.category(part) not in ("Mn", "Me"))
    return unicodedata.normalize("NFC", "".join(kept))


_FOLDS = _Folds()
# All but the commonest of what folds to itself. To look up every character takes several times as long.
_CHANGING = re.compile("[^ぁ-ゖァ-ー一-鿿、。「」々 -@a-z]+")


def _fold_match(match: re.Match[str]) -> str:
    return match[0].translate(_FOLDS)


def fold(text: str) -> str:
    """Even out width, case, accents, spacing and invisible characters. Dakuten are kept."""
    folded = text.translate(_FOLDS) if text.isascii() else _CHANGING.sub(_fold_match, text)
    return _join(folded)[0] if _JOINS.search(folded) else folded


def one_line(text: str) -> str:
    """What phrases are matched in, or a line break would hide one. Offsets stay as they are."""
    return text.replace("\n", " ")


def origins(text: str) -> list[Span]:
    """For each character of `fold(text)`, the span of `text` that it came from."""
    sources = [index for index, character in enumerate(text) for _ in _FOLDS[ord(character)]]
    _, kept = _join(text.translate(_FOLDS))
    spans: list[Span] = []
    for start, end, voiced in kept:
        spans += [(source, source + 1) for source in sources[start:end]]
        if voiced:
            spans[-1] = (spans[-1][0], sources[end] + 1)
    return spans


def unfold(text: str, spans: Iterable[Span]) -> list[Span]:
    """Turn non-empty spans of `fold(text)` into spans of `text`."""
    sources = origins(text)
    return [(sources[start][0], sources[end - 1][1]) for start, end in spans]


def _join(text: str) -> tuple[str, list[tuple[int, int, bool]]]:
    """The joined text, and each stretch that was kept, with whether its last kana was voiced."""
    pieces, kept, start = [], [], 0
    for match in _JOINS.finditer(text):
        piece = text[start : match.start()]
        voiced = unicodedata.normalize("NFC", piece[-1:] + match[0])
        joins = bool(piece) and len(voiced) == 1
        pieces.append(piece[:-1] + voiced if joins else piece)
        kept.append((start, match.start(), joins))
        start = match.end()
    return "".join(pieces) + text[start:], [*kept, (start, len(text), False)]


def essence(text: str) -> str:
    """Equal for texts that differ only in width, case, spacing and punctuation."""
    folded = fold(text)
    return _PUNCTUATION.sub("", folded) or folded
