"""Fit the map from comments to opinion vectors, on pairs of comments with a level of conflict."""

from collections.abc import Sequence
from random import Random
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_matrix, hstack
from sklearn.linear_model import Ridge

from mimawari.evaluation.corpus import WRITTEN_THREADS, Corpus
from mimawari.events.inbound import lead
from mimawari.events.scores import OPINION_SIZE
from mimawari.events.text import fold
from mimawari.scoring import ngrams
from mimawari.scoring.bundle import Array, Bundle
from mimawari.scoring.engine import Engine
from mimawari.scoring.graph import quantise_rows
from mimawari.scoring.opinions import (
    ALONE,
    PROVOKING,
    RANK,
    REPLYING,
    SCORE_FEATURES,
    STANCE,
    TARGET,
    dense_features,
    evenly,
)
from mimawari.scoring.scorer import portions

NOBODY = -1
_NEUTRAL = 2
_LONG_BYTES = 150, 600
_EVERY_NTH_THREAD = 4
"""Of the threads that have no levels of conflict, and so show only what is neutral."""
_PENALTY = 4.0
_PAIR_PENALTY = 1.0
_PARENTS_SHARE = 0.4
"""Scales a parent's features, so that a civil answer to abuse is judged mostly by its own words."""


class Discussion(NamedTuple):
    lead: str
    texts: list[str]
    pairs: list[tuple[int, int, float]]
    """The index of a text, that of the one it answers or `NOBODY`, and their level of conflict."""


class Read(NamedTuple):
    """Discussions, joined and scored."""

    folded: list[str]
    dense: Array
    speakers: Array
    targets: Array
    levels: Array
    weights: Array


def discussions(threads: Sequence[dict[str, Any]]) -> list[Discussion]:
    """A fine comment that has no level of conflict, and answers no one, is neutral."""
    found = []
    for thread in threads:
        rows, pairs = thread["comments"], []
        place = {row.get("n"): index for index, row in enumerate(rows)}
        for index, row in enumerate(rows):
            parent = row.get("parent")
            if level := row.get("conflict") or _NEUTRAL * (not parent and not row["level"]):
                pairs.append((index, place[parent] if parent else NOBODY, level))
        found.append(Discussion(lead(thread["title"], thread["body"]), [row["text"] for row in rows], pairs))
    return found


def lengthened(thread: dict[str, Any], draw: Random) -> dict[str, Any]:
    """Each comment among some of its thread's mildest. Real comments are long, and length must not read as conflict."""
    mild = [row["text"] for row in thread["comments"] if not row["level"] and row["conflict"] <= _NEUTRAL]
    rows = []
    for row in thread["comments"]:
        parts, wanted = [row["text"]], draw.randint(*_LONG_BYTES)
        for text in draw.sample(mild, len(mild)):
            if len("".join(parts).encode()) < wanted:
                parts.append(text)
        draw.shuffle(parts)
        rows.append(row | {"text": " ".join(parts), "conflict": max(row["conflict"], _NEUTRAL)})
    return thread | {"comments": rows}


def blank(width: int) -> dict[str, Array]:
    """Weights that give zeros, for topic vectors of this width."""
    shapes = {
        "from_table": (2, OPINION_SIZE),
        "from_dense": (SCORE_FEATURES + width, OPINION_SIZE),
        "bias": OPINION_SIZE,
    }
    table = {"conflict.table": np.zeros((ngrams.BUCKETS, 2), np.int8)}
    return table | {f"conflict.{name}": np.zeros(shape, np.float32) for name, shape in shapes.items()}


def read(bundle: Bundle, some: Sequence[Discussion]) -> Read:
    engine, texts = Engine.in_process(bundle), [text for each in some for text in each.texts]
    leads = [each.lead for each in some for _ in each.texts]
    parts = [engine.understand(texts[rows], leads[rows]) for rows in portions(texts)]
    dense = np.concatenate([dense_features(each.scores[:, :-1], each.topics) for each in parts])
    starts = np.cumsum([0, *(len(each.texts) for each in some)])
    pairs = [
        (at + a, b if b == NOBODY else at + b, level)
        for at, each in zip(starts, some, strict=False)
        for a, b, level in each.pairs
    ]
    speakers, targets, levels = map(np.array, zip(*pairs, strict=True))
    # A text counts once, however many pairs it is in.
    return Read([fold(text) for text in texts], dense, speakers, targets, levels, 1 / np.bincount(speakers)[speakers])


def fit(data: Read) -> dict[str, Array]:
    """Ridge regression for each comment's own part, then a low-rank product of topic vectors for what is left."""
    owners, buckets = ngrams.hashed(data.folded)
    seen = np.bincount(buckets, minlength=ngrams.BUCKETS)
    kept = np.flatnonzero(seen >= 2)
    rarity = np.log(len(data.folded) / seen[kept]) / 5
    values = evenly(np.bincount(owners))[owners]
    wording = csr_matrix((values, (owners, buckets)), (len(data.folded), ngrams.BUCKETS))[:, kept].multiply(rarity)
    own, is_reply = hstack([wording, data.dense], "csr"), (data.targets != NOBODY)[:, None]
    design = hstack([own[data.speakers], own[data.targets].multiply(is_reply * _PARENTS_SHARE), is_reply * 3.0], "csr")
    ridge = Ridge(_PENALTY).fit(design, data.levels, data.weights)
    speaking, provoking = ridge.coef_[:-1].reshape(2, -1) * [[1], [_PARENTS_SHARE]]

    weights = blank(data.dense.shape[1] - SCORE_FEATURES)
    table, from_table, from_dense, bias = (
        weights[f"conflict.{e}"] for e in ("table", "from_table", "from_dense", "bias")
    )
    steps, scales = quantise_rows(np.array([speaking, provoking])[:, : len(kept)] * rarity, 127)
    table[kept] = steps.T
    from_table[0, [ALONE, REPLYING]], from_table[1, PROVOKING] = scales
    from_dense[:, :3] = np.array([speaking, speaking, provoking])[:, len(kept) :].T
    usual = (own[data.targets[is_reply[:, 0]]] @ provoking).mean()  # So that zeros stand for a parent out of sight.
    bias[:3] = ridge.intercept_, ridge.intercept_ + 3 * ridge.coef_[-1] + usual, -usual

    replies, topics = is_reply[:, 0], data.dense[:, SCORE_FEATURES:]
    left = (data.levels - ridge.predict(design))[replies]
    sides = _product(topics[data.speakers[replies]], topics[data.targets[replies]], left, data.weights[replies])
    from_dense[SCORE_FEATURES:, STANCE], from_dense[SCORE_FEATURES:, TARGET] = sides
    return weights


def _product(speakers: Array, targets: Array, wanted: Array, weights: Array) -> Array:
    """Two maps to `RANK` dimensions, whose images' dot product is near `wanted`."""
    shape = 2, speakers.shape[1], RANK

    def loss(flat: Array) -> tuple[float, Array]:
        stances, seen = speakers @ flat.reshape(shape)[0], targets @ flat.reshape(shape)[1]
        errors = (stances * seen).sum(axis=1) - wanted
        pull = (weights * errors)[:, None]
        gradient = np.array([speakers.T @ (pull * seen), targets.T @ (pull * stances)]).ravel()
        return (weights @ errors**2 + _PAIR_PENALTY * flat @ flat) / 2, gradient + _PAIR_PENALTY * flat

    start = np.random.default_rng(0).normal(0, 0.1, shape).ravel()
    fitted: Array = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 200}).x.reshape(shape)
    return fitted


def refit(bundle: Bundle, data: Corpus | None, more: Sequence[Discussion] = ()) -> dict[str, Array]:
    """On the project's own threads, those of the corpora if there are any, and `more`."""
    own, draw = Corpus.own("train"), Random(0)
    threads = own.rows("written_flames")
    threads += [lengthened(each, draw) for each in threads] + own.rows(WRITTEN_THREADS)[::_EVERY_NTH_THREAD]
    return fit(read(bundle, [*discussions(threads + (data.rows("news_threads") if data else [])), *more]))
