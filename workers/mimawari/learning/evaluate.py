"""Measure a bundle beside the n-gram baseline."""

from collections.abc import Iterator, Sequence
from typing import Any

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, precision_recall_curve, roc_auc_score
from sklearn.pipeline import make_pipeline

from mimawari.learning import held_out
from mimawari.learning.corpus import Corpus, Example
from mimawari.scoring.bundle import Array, Bundle
from mimawari.scoring.engine import Engine

Figures = dict[str, Any]


def evaluate(bundle: Bundle, train: Corpus, held: Corpus) -> Iterator[Figures]:
    """One row of figures a set. Ranking figures compare level 2 with level 0."""
    engine = Engine.in_process(bundle)
    thresholds = bundle.manifest.thresholds
    sets = held_out.toxicity_sets(held)
    sets |= {name: held.yes_or_no(name) for name in ("ja_inspection", "ja_civil_chat", "en_surge")}
    sets["news_threads, padded"] = held_out.padded(held)
    sets["en_hatexplain"] = held.hate("en_hatexplain")
    for name, examples in sets.items():
        if examples:
            scores, levels = held_out.toxicity_scores(engine, examples)[:, 0], held_out.levels(examples)
            flagged, hidden = (
                scores >= (at or 2) for at in (thresholds["toxicity"].review, thresholds["toxicity"].hide)
            )
            yield (
                {"set": name, "rows": len(examples)}
                | _ranking(scores, levels)
                | {
                    "abuse flagged": _share(flagged[levels == 2]),
                    "abuse hidden": _share(hidden[levels == 2]),
                    "hide precision": _share(levels[hidden & (levels != 1)] == 2),
                    "fine flagged": _share(flagged[levels == 0]),
                    "fine hidden": _share(hidden[levels == 0]),
                }
            )
    forum = sets["ja_forum"]
    baseline = _ranking(_baseline(train.forum() + train.comments("news_threads", "ja"), forum), held_out.levels(forum))
    yield {"set": "ja_forum, n-gram baseline", "rows": len(forum)} | baseline

    pairs = held_out.relevance_pairs(held.threads())
    scores = held_out.off_topic_scores(engine, pairs)
    for way, rows, off_topic in held_out.off_topic_ways(pairs):
        flagged = scores[rows] >= (thresholds["off_topic"].review or 2)
        yield (
            {"set": f"off topic, {way}", "rows": len(off_topic)}
            | _ranking(scores[rows], 2 * off_topic)
            | {"off topic flagged": _share(flagged[off_topic]), "fine flagged": _share(flagged[~off_topic])}
        )


def _ranking(scores: Array, levels: Array) -> Figures:
    scores, abusive = scores[levels != 1], levels[levels != 1] == 2
    if abusive.all() or not abusive.any():
        return {}
    precision, recall, _ = precision_recall_curve(abusive, scores)
    return {
        "AUC": round(float(roc_auc_score(abusive, scores)), 4),
        "average precision": round(float(average_precision_score(abusive, scores)), 4),
        "recall at precision 0.9": round(float(recall[precision >= 0.9].max()), 4),
    }


def _share(rows: Array) -> float | None:
    return round(float(rows.mean()), 4) if len(rows) else None


def _baseline(train: Sequence[Example], held: Sequence[Example]) -> Array:
    """Character 1- to 4-gram logistic regression."""
    clear = [each for each in train if each.level != 1]
    model = make_pipeline(
        TfidfVectorizer(analyzer="char", ngram_range=(1, 4), min_df=2, sublinear_tf=True),
        LogisticRegression(C=10, class_weight="balanced", solver="liblinear"),
    ).fit([each.text for each in clear], held_out.levels(clear) == 2)
    scores: Array = model.decision_function([each.text for each in held])
    return scores
