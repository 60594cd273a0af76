"""What an epoch of training holds, chosen so that neither length nor source predicts the label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Self

from mimawari.learning.corpus import THREADS, Corpus, Example, unmarked_sentences, written

_LOOKALIKES = dict(zip("oieas", "0134$", strict=True))


@dataclass(frozen=True)
class Mixture:
    japanese: list[tuple[list[Example], int]]
    """Pools of examples, and how many of each an epoch draws."""
    english: list[tuple[list[Example], int]]

    @classmethod
    def of(cls, train: Corpus) -> Self:
        forum, toxic = train.forum(), train.toxic_spans()
        talk = train.yes_or_no("en_wiki_talk")
        prose = [Example(remark.text, 0) for report in train.reports() for remark in report.remarks]
        tweets = train.hate("en_davidson")

        def whole(pool: list[Example], times: int = 1) -> tuple[list[Example], int]:
            return pool, len(pool) * times

        return cls(
            japanese=[
                whole(_level(forum, 2), 2),
                whole(_level(forum, 1)),
                (_level(forum, 0), 14_000),
                *(whole(train.comments(name, "ja")) for name in THREADS),
                whole(written("ja")),
                (prose, 500),
            ],
            english=[
                (toxic, 2200),
                (list(unmarked_sentences(toxic)), 1800),
                (_level(talk, 0), 2200),
                whole(_level(talk, 2)),
                (train.hate("en_hatexplain"), 1600),
                # Its "offensive" label marks much ordinary African-American English, so it is left out.
                (_level(tweets, 0) + _level(tweets, 2), 700),
                *(whole(train.comments(name, "en")) for name in THREADS),
                whole(written("en")),
            ],
        )

    def everything(self) -> list[Example]:
        """Every example once, but for pools so much larger than their share that they would swamp it."""
        random = Random(0)
        pools = self.japanese + self.english
        return [each for pool, draws in pools for each in random.sample(pool, min(len(pool), 5 * draws))]

    def epoch(self, random: Random) -> list[Example]:
        examples = []
        for pools, separator in ((self.japanese, "。"), (self.english, " ")):
            drawn = [each for pool, draws in pools for each in _draw(pool, draws, random)]
            drawn = [_disguise(each, random) if random.random() < 0.12 else each for each in drawn]
            short = [each for each in drawn if len(each.text.encode()) < 160]
            civil = _level(drawn, 0)
            # As many fine comments as abusive ones, or being padded would be a label.
            for level in (0, 2):
                chosen = random.choices(_level(short, level), k=len(drawn) // 32)
                examples += [bury(each, _padding(civil, random), separator, random) for each in chosen]
            examples += drawn
        return examples


def _padding(civil: Sequence[Example], random: Random) -> list[str]:
    """Up to a window of civil text: different comments, or one said over and over."""
    room, repeated, texts = random.randint(100, 520), random.random() < 0.3, []
    text = random.choice(civil).text[:160]
    while room > 0:
        texts.append(text.encode()[:room].decode(errors="ignore"))
        room -= len(text.encode()) + 8
        text = text if repeated else random.choice(civil).text[:160]
    return texts


def bury(example: Example, civil: Sequence[str], separator: str, random: Random) -> Example:
    """The example somewhere inside civil text, as long as a real news comment."""
    texts = [text.rstrip(separator) + separator for text in civil]
    cut = random.randint(0, len(texts))
    before, after = "".join(texts[:cut]), "".join(texts[cut:])
    spans = example.spans and tuple((start + len(before), end + len(before)) for start, end in example.spans)
    ending = "" if example.text.endswith(separator) else separator
    return replace(example, text=before + example.text + ending + after, spans=spans, on_topic=None)


def _level(examples: list[Example], level: int) -> list[Example]:
    return [each for each in examples if each.level == level]


def _draw(pool: list[Example], draws: int, random: Random) -> list[Example]:
    if draws <= len(pool):
        return random.sample(pool, draws)
    return pool * min(2, draws // max(1, len(pool)))


def _disguise(example: Example, random: Random) -> Example:
    """Respell a stretch as posters do, keeping its length. Fine comments too, or a disguise would be a label."""
    text = list(example.text)
    anywhere = random.randrange(len(text) + 1)
    start, end = random.choice(example.spans or [(anywhere, min(len(text), anywhere + 5))])
    style = random.random()
    if style < 0.35 and end - start >= 4:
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
