"""What an epoch of training holds, chosen so that neither length nor source predicts the label."""

from collections.abc import Iterable
from dataclasses import replace
from hashlib import sha256
from random import Random
from typing import NamedTuple

from mimawari.evaluation.corpus import WRITTEN_THREADS, Corpus
from mimawari.evaluation.examples import Example, example
from mimawari.learning.lessons import read_lessons
from mimawari.learning.pieces import folded, pieces, span_kinds, strength
from mimawari.learning.recipe import Recipe
from mimawari.learning.variations import disguised, joined, padded

_GRADES = (0, 0.04, 0.14, 0.3, 0.5, 0.85, 1)
_TEACHERS_SAY = 0.3
_REAL = 3
"""Real posts are few beside the written ones, and teach more."""


class Pool(NamedTuple):
    passages: list[Example]
    draws: int
    """How many an epoch draws."""
    weight: float = 1
    """For the n-gram table, which sees each passage once."""


class Mixture:
    def __init__(self, train: Corpus, recipe: Recipe) -> None:
        self._train, self._recipe, self._without = train, recipe, recipe.without
        self._taught = read_lessons(recipe.lessons)
        self._known: set[str] = set()
        self._pools = {"ja": self._japanese()} | ({} if "english" in self._without else {"en": self._english()})
        unlabelled = [(text, score) for text, score in self._taught.items() if text not in self._known]
        self._lessons = [Example(text, round(2 * score), None, None, score) for text, score in unlabelled]

    def weighted(self, language: str | None = None) -> list[tuple[Example, float]]:
        """Every labelled passage once, but for pools so much larger than their share that they would swamp it."""
        random = Random(0)
        pools = [pool for name, some in self._pools.items() if language in (name, None) for pool in some]
        return [(each, by) for some, draws, by in pools for each in random.sample(some, min(len(some), 4 * draws))]

    def everything(self, language: str | None = None) -> list[Example]:
        return [each for each, _ in self.weighted(language)]

    def epoch(self, random: Random) -> list[Example]:
        examples = _draw(self._lessons, min(len(self._lessons), 30_000), random)
        for pools in self._pools.values():
            drawn = [each for pool in pools for each in _draw(pool.passages, pool.draws, random)]
            if "disguises" not in self._without:
                drawn = [disguised(each, random) if random.random() < 0.14 else each for each in drawn]
            short = [each for each in drawn if len(each.text.encode()) < 130]
            civil = _level(drawn, 0)
            # As many fine comments as abusive ones, or being padded would be a label.
            for level in () if "padding" in self._without else (0, 2):
                chosen = _draw(_level(short, level), len(drawn) // 25, random)
                examples += [padded(each, civil, random) for each in chosen]
            marked = [each for each in _level(short, 2) if span_kinds(each)]
            rarer = [each for each in marked if "insult" not in (each.categories or ())]
            pairs = zip(*(_draw(each, len(drawn) // 40, random) for each in (marked, rarer)), strict=False)
            examples += drawn + [joined(*random.sample(pair, 2)) for pair in pairs]
        return examples

    def _japanese(self) -> list[Pool]:
        forum = self._train.labelled("ja_forum")
        forum = Random(0).sample(forum, min(len(forum), self._recipe.forum_rows or len(forum)))
        forum = self._passages(forum if "grades" in self._without else self._graded(forum))
        plain = [each for each in forum if strength(each) < 0.02]
        prose = [Example(remark.text, 0) for report in self._train.reports() for remark in report.remarks[:1]]
        return [
            _whole(_level(forum, 2), _REAL + 1, _REAL),
            _whole([each for each in forum if each.level < 2 and strength(each) >= 0.02], 2, _REAL),
            _whole(plain, 1, _REAL),
            Pool(self._passages(prose), 0 if "civil" in self._without else 600),
            *self._our_own("ja"),
        ]

    def _english(self) -> list[Pool]:
        toxic, talk = self._passages(self._train.toxic_spans()), self._passages(self._train.yes_or_no("en_wiki_talk"))
        tweets = self._passages(self._train.hate("en_davidson"))
        return [
            Pool([each for each in toxic if each.spans], 8000),
            Pool([each for each in toxic if each.spans is None], 1200),
            Pool(_level(toxic, 0), 1500),
            Pool(_level(talk, 0), 5000),
            _whole(_level(talk, 2)),
            Pool(self._passages(self._train.hate("en_hatexplain")), 2000),
            Pool(_level(tweets, 0), 1400),
            Pool(_level(tweets, 2), 600),
            # Its "offensive" label marks much ordinary African-American English, so few of those are drawn.
            Pool(_level(tweets, 1), 300),
            *self._our_own("en"),
        ]

    def _our_own(self, language: str) -> list[Pool]:
        threads, single = self._train.comments("news_threads", language), []
        if "written" not in self._without:
            threads += self._train.comments(WRITTEN_THREADS, language)
            single = self._train.labelled(f"written_{language}")
        passages = self._passages(threads)
        civil = [] if "civil" in self._without else _level(passages, 0)
        rude = [each for each in passages if each.level]
        return [_whole(self._passages(single)), _whole(rude), Pool(civil, min(len(civil), 8000))]

    def _graded(self, forum: list[Example]) -> Iterable[Example]:
        """Each post by the mean of its label and of a second, finer one, which also marks the words."""
        grades = {row["digest"]: row for row in self._train.rows("forum_grades")}
        for post in forum:
            if second := grades.get(sha256(post.text.encode()).hexdigest()[:10]):
                mean = (strength(post) + _GRADES[second["grade"]]) / 2
                kinds = [*(post.categories or ()), *second["categories"]]
                level = (mean > 0.18) + (mean > 0.66)
                yield replace(example(post.text, level, kinds, second["spans"] or None), strength=mean)
            else:
                yield post

    def _passages(self, examples: Iterable[Example]) -> list[Example]:
        passages = []
        for whole in map(folded, examples):
            self._known.add(whole.text)
            if (score := self._taught.get(whole.text)) is not None:
                whole = replace(whole, strength=strength(whole) + _TEACHERS_SAY * (score - strength(whole)))
            for piece in pieces(whole):
                self._known.add(piece.text)
                passages.append(piece)
        return passages


def _whole(pool: list[Example], times: int = 1, weight: float = 1) -> Pool:
    return Pool(pool, len(pool) * times, weight)


def _level(examples: list[Example], level: int) -> list[Example]:
    return [each for each in examples if each.level == level]


def _draw(pool: list[Example], draws: int, random: Random) -> list[Example]:
    if draws <= len(pool):
        return random.sample(pool, draws)
    return pool * min(4, draws // max(1, len(pool)))
