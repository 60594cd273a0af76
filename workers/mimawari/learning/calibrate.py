"""Turn a bundle's toxicity logits into probabilities, and choose its thresholds, on the dev split."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from mimawari.evaluation import held_out
from mimawari.evaluation.corpus import THREADS, Corpus
from mimawari.evaluation.examples import Example, levels
from mimawari.evaluation.figures import character_f1
from mimawari.events.scores import TOXICITY_HEADS, ScoreName, Threshold
from mimawari.events.text import fold
from mimawari.learning.draft import Draft, exceeded_by, fit_logistic
from mimawari.learning.pieces import targets
from mimawari.scoring.bundle import TOKENIZER, Array
from mimawari.scoring.encoder import best_encoder
from mimawari.scoring.engine import Engine
from mimawari.scoring.heads import Stage, Toxicity
from mimawari.scoring.ngrams import Wording
from mimawari.scoring.passages import Passages
from mimawari.scoring.relevance import Relevance
from mimawari.scoring.windows import first_windows, load_tokenizer

RUDE_SHARE = 0.125
"""Scores are probabilities for a site where this share of comments is abuse or borderline."""
HIDE_PRECISION = 0.95
REVIEWED_SHARE = 0.015
"""Of fine comments, the most that may go to review for toxicity."""
DOUBTED_SHARE = 0.2
"""Of fine text, the share that goes to the encoder. It sets the balance of speed and quality."""
_MARKS = list(product((-2, -1, 0, 1), (1, 2, 99)))


class Calibration:
    """Fitted on the outputs of the encoder that is served, and for each script apart."""

    def __init__(self, draft: Draft, dev: Corpus) -> None:
        self._draft, self._dev, self._bert = draft, dev, best_encoder(draft)
        self._sets = list(held_out.toxicity_sets(dev).values())

    def run(self) -> dict[ScoreName, Threshold]:
        """Fills in the draft's arrays. The thresholds are the lowest that keep their promise on every dev set."""
        self._toxicity()
        self._evidence()
        engine = self._engine(self._bert)
        scored = [(held_out.assessed(engine, [e.text for e in some])[0][:, 0], levels(some)) for some in self._sets]
        review = max(exceeded_by(scores[known == 0], REVIEWED_SHARE) for scores, known in scored)
        # A dev set holds only dozens of hidden comments, so the calibrated score must vouch for each as well.
        hide = hide_threshold(scored, max(review, HIDE_PRECISION))
        return {
            **dict.fromkeys(TOXICITY_HEADS, Threshold(review, hide)),
            # Swearing at no one is borderline at most.
            "profanity": Threshold(review=max(review, 0.8)),
        }

    def _engine(self, bert: Stage) -> Engine:
        return Engine(self._draft, bert, Toxicity(self._draft), Relevance(self._draft))

    def _toxicity(self) -> None:
        # The other English sets are easy. These hold the slurs and group names that a fine comment can hold too.
        hard = [*self._dev.labelled("written_en"), *self._dev.hate("en_hatexplain"), *self._dev.hate("en_davidson")]
        usual = [each for some in self._sets for each in some]
        examples = usual + [each for each in hard if each.level != 1]
        passages = Passages([fold(each.text) for each in examples])
        ids = first_windows(load_tokenizer(self._draft.folder / TOKENIZER), passages.texts)
        quick = Wording(self._draft).logits(passages.texts)
        features = Toxicity(self._draft).features(self._bert(ids)[0], quick)
        labels, known = np.array([targets(each) for each in examples]), levels(examples)
        # A comment is represented by its worst passage, as it is when it is scored.
        heads = range(len(TOXICITY_HEADS))
        worst = [passages.worst_rows(features[:, head] @ (0.5, 1)) for head in heads]
        scripts, sizes = passages.scripts[worst[0]], np.array([len(text) + 1 for text in passages.texts])
        worst_quick = passages.worst(quick)
        blends, alone, doubts = [], [], []
        for script in (0, 1):
            rows = scripts == script
            wanted, weights = labels[rows], _towards_the_usual_mix(known[rows] > 0)
            blends.append([fit_logistic(features[worst[head][rows], head], wanted[:, head], weights) for head in heads])
            alone.append([fit_logistic(worst_quick[rows, head, None], wanted[:, head], weights) for head in heads])
            fine = (known == 0)[passages.owners] & (passages.owners < len(usual)) & (passages.scripts == script)
            doubts.append(np.quantile(quick[fine, 0], 1 - DOUBTED_SHARE, weights=sizes[fine], method="inverted_cdf"))
        fitted = {"toxicity.calibration": blends, "cascade.calibration": alone, "cascade.doubt": doubts}
        self._draft.arrays.update({name: np.array(value, np.float32) for name, value in fitted.items()})

    def _evidence(self) -> None:
        """The mark from which a token is evidence, and how far below the strongest it may be, by character F1."""
        marked = self._draft.arrays["cascade.marked"] = np.zeros((2, 2), np.float32)
        japanese = [each for name in THREADS for each in self._dev.comments(name, "ja") if each.level == 2]
        encoded: dict[bytes, tuple[Array, ...]] = {}

        def bert_once(ids: Array) -> tuple[Array, ...]:
            return encoded.get(ids.tobytes()) or encoded.setdefault(ids.tobytes(), self._bert(ids))

        engine = self._engine(bert_once)

        def f1(script: int, examples: list[Example], mark: tuple[int, int]) -> float:
            marked[script] = mark
            found = held_out.assessed(engine, [each.text for each in examples])[1]
            return sum(character_f1(spans, each.spans or ()) for spans, each in zip(found, examples, strict=True))

        for script, examples in enumerate([japanese, self._dev.toxic_spans()]):
            if examples := [each for each in examples if each.spans is not None]:
                marked[script] = _MARKS[int(np.argmax([f1(script, examples, mark) for mark in _MARKS]))]


def hide_threshold(scored: Sequence[tuple[Array, Array]], lowest: float) -> float | None:
    """The lowest score from which abuse is `HIDE_PRECISION` of what is hidden, in each set of scores and levels.

    Borderline comments count neither way. One more mistake is assumed than was seen, since the lowest score that
    just passes on a small set would fail on the next. None, so that nothing is hidden, if no score passes.
    """
    for threshold in np.arange(lowest, 1, 0.001):
        hidden = [known[(scores >= threshold) & (known != 1)] for scores, known in scored]
        if all((some == 2).sum() / (len(some) + 1) >= HIDE_PRECISION for some in hidden):
            return round(float(threshold), 3)
    return None


def _towards_the_usual_mix(rude: Array) -> Array:
    """Weights under which `RUDE_SHARE` of the comments are rude, whatever the corpora's own mix."""
    odds = (rude.sum() + 1) / ((~rude).sum() + 1) / (RUDE_SHARE / (1 - RUDE_SHARE))
    weights: Array = np.where(rude, 1, odds) / odds**0.5
    return weights
