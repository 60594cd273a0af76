"""Flame risk and its four factors at each comment of a thread. Each looks back over a bounded number of comments."""

from collections.abc import Sequence
from hashlib import blake2b
from string import digits

import numpy as np

from mimawari.events.scores import OPINION_SIZE
from mimawari.events.signals import Signal
from mimawari.scoring.bundle import Array
from mimawari.scoring.opinions import ALONE, conflict

NOTE = np.dtype(
    [
        ("at", "<f8"),
        ("rank", "<u4"),
        ("id", "<u8"),
        ("parent", "<u8"),
        ("author", "<u4"),
        ("toxicity", "<f2"),
        ("opinion", "<f2", OPINION_SIZE),
    ]
)
"""A signal, as a thread keeps it. A `parent` of 0 is none. `rank` is the number that its id ends in."""
ORDER = ["at", "rank", "id"]
"""Sites that give times only to the minute mostly count their ids up."""
RISK = 0
"""Its column in `readings`. Deviation, expression, topicality and speed follow."""

IDLE = 6 * 3600
"""Seconds after which a comment has no bearing on the next."""
_FEWEST, _SHARE, _SECONDS, _MOST = 4, 8, 60, 96
"""A window is the last few comments. It grows with the thread, which has more chances of a false alarm, and in a fast
thread it is the last seconds."""
_LONG = 16
_BASELINE, _PARENTS, _NEIGHBOURS = 32, 48, 8
DEPTH = _MOST + _BASELINE + 2 * _PARENTS
"""How many comments before it can bear on a reading."""

_CIVIL = 3.0
"""Conflict up to this level is disagreement, which is what a comment section is for."""
_HEATED = 3.5
_UNADDRESSED = 0.5
"""What a comment counts for if it answers no one."""
_FLAT, _PERHAPS_ADDRESSED = 12, 0.7
"""After this many comments and no reply, a thread is taken to have no way of replying; and what they then count for."""
_USUAL_MEAN, _USUAL_SPREAD, _USUAL_WEIGHT = 0.05, 0.45, 32
"""A civil thread's conflict beyond `_CIVIL`, which stands in for a short baseline as if it were this many comments."""
_BRISK = 4
"""Comments and replies a minute, at which speed is a half."""
_ABUSE, _REACH = 1.5, 0.1
"""Heat is deviation and this much of expression. Topicality and speed each raise it by up to this share, so a thread
with no heat has no risk, however busy."""
_ALARMING, _STEEPNESS = 0.98, 4
"""The heat at which risk is a half."""


def notes_of(signals: Sequence[Signal]) -> Array:
    notes = np.empty(len(signals), NOTE)
    notes["at"], notes["toxicity"] = [each.created_at for each in signals], [each.toxicity for each in signals]
    notes["id"] = np.frombuffer(b"".join(_digest(each.comment_id) for each in signals), "<u8")
    notes["parent"] = np.frombuffer(b"".join(_digest(each.parent_id) for each in signals), "<u8")
    notes["rank"] = [_rank(each.comment_id[-9:]) for each in signals]
    notes["author"] = [each.author for each in signals]
    opinions = np.frombuffer(b"".join(each.opinion for each in signals), "<f2")
    notes["opinion"] = np.nan_to_num(opinions, posinf=0, neginf=0).reshape(-1, OPINION_SIZE)
    return notes


def readings(notes: Array, shares: Array) -> Array:
    """[notes, 5], for notes in time order and the article's share of the site's comments at each."""
    place, at = np.arange(len(notes)), notes["at"]
    first = np.maximum.accumulate(place * (np.diff(at, prepend=at[0]) > IDLE))
    end = place + 1
    fewest = np.maximum(_FEWEST, np.minimum(end - first, _MOST + _BASELINE) // _SHARE)
    start = np.maximum(first, np.clip(np.searchsorted(at, at - _SECONDS), end - _MOST, end - fewest))
    size = np.maximum(end - start, _FEWEST)

    (levels, weights), toxicity = _conflicts(notes, first), notes["toxicity"].astype(float)
    heard = ~_is_monologue(notes["author"], (levels >= _HEATED) | (toxicity >= 0.5))
    heard = heard * weights
    excess = np.maximum(levels - _CIVIL, 0) * heard

    # A baseline leaves out what is heated, or a flame war would become its thread's normal.
    calm, before = np.minimum(excess, _HEATED - _CIVIL), np.maximum(first, start - _BASELINE)
    known = start - before + _USUAL_WEIGHT
    mean = (_sums(calm, before, start) + _USUAL_WEIGHT * _USUAL_MEAN) / known
    square = (_sums(calm**2, before, start) + _USUAL_WEIGHT * (_USUAL_MEAN**2 + _USUAL_SPREAD**2)) / known
    # In standard deviations of a short window's mean, whatever this one's size.
    sigmas = (_sums(excess, start, end) / size - mean) / np.sqrt((square - mean**2) / _FEWEST)

    rate = _sums(1.0 + (notes["parent"] != 0), start, end) / np.maximum(at - at[start], _SECONDS / 4) * 60
    rate *= (end - start) / size
    deviation, expression = np.clip(sigmas / 6, 0, None), _sums(toxicity * heard, start, end) / size
    speed = rate / (rate + _BRISK)
    heat = (deviation + _ABUSE * expression) * (1 + _REACH * (shares + speed))
    heat *= np.maximum(size / _LONG, 1) ** 0.25  # Less of a long window's heat is chance.
    risk = 1 / (1 + np.exp(-_STEEPNESS * (heat / _ALARMING - 1)))
    return np.column_stack([risk, np.minimum(deviation, 1), expression, shares, speed])


def _rank(ending: str) -> int:
    return int(ending[len(ending.rstrip(digits)) :] or 0)


def _digest(name: str | None) -> bytes:
    return blake2b(name.encode(), digest_size=8).digest() if name else bytes(8)


def _sums(values: Array, starts: Array, ends: Array) -> Array:
    totals = np.concatenate([np.zeros_like(values[:1]), np.cumsum(values, axis=0)])
    sums: Array = totals[ends] - totals[starts]
    return sums


def _conflicts(notes: Array, first: Array) -> tuple[Array, Array]:
    """Of each reply with its parent, and of any other comment with those before it; and what each counts for."""
    place, opinions = np.arange(len(notes)), notes["opinion"].astype(float)
    by_id = np.argsort(notes["id"])
    parents = by_id[np.minimum(np.searchsorted(notes["id"][by_id], notes["parent"]), len(notes) - 1)]
    in_sight = (
        (notes["id"][parents] == notes["parent"]) & (parents < place) & (parents >= np.maximum(first, place - _PARENTS))
    )
    neighbours = _sums(opinions, np.maximum(first, place - _NEIGHBOURS), place) / _NEIGHBOURS
    is_reply = notes["parent"] != 0
    # Where no one can reply, any comment may answer those before it.
    is_flat = (_sums(is_reply.astype(int), np.maximum(first, place - _PARENTS), place + 1) == 0) & (
        place - first >= _FLAT
    )
    answered = np.where(is_flat[:, None], neighbours, opinions[parents] * in_sight[:, None])
    levels = np.where(is_reply | is_flat, conflict(opinions, answered), conflict(opinions, neighbours, ALONE))
    # Early in a thread, a reply whose parent is missing has overtaken others, and its window is not what it seems.
    is_addressed = is_reply & (in_sight | (place - first > _PARENTS))
    return levels, np.where(is_addressed, 1, np.where(is_flat, _PERHAPS_ADDRESSED, _UNADDRESSED))


def _is_monologue(authors: Array, is_heated: Array) -> Array:
    """A fight takes two. A heated comment counts for nothing if the last one, not long before, was its author's too."""
    heated, again = np.flatnonzero(is_heated), np.zeros(len(authors), bool)
    again[heated[1:]] = (authors[heated[1:]] == authors[heated[:-1]]) & (np.diff(heated) <= _PARENTS)
    return again
