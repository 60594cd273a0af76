"""Toxicity in two tiers: n-grams score every passage, and the encoder reads those in doubt."""

from collections.abc import Sequence

import numpy as np

from mimawari.events.text import unfold
from mimawari.scoring.bundle import TOKENIZER, Array, Bundle
from mimawari.scoring.evidence import MAX_SPANS, Run, learnt_runs, marked_tokens, strongest_runs
from mimawari.scoring.heads import Stage, kinds_within_abuse, logistic
from mimawari.scoring.ngrams import Wording
from mimawari.scoring.passages import Passages
from mimawari.scoring.windows import PADDING, Windows, load_tokenizer

_LIKELY = 0.3
_WORTH_EVIDENCE = 0.05
"""Lower than any review threshold that a site would set."""


class Cascade:
    def __init__(self, bundle: Bundle, bert: Stage, toxicity: Stage) -> None:
        self._tokenizer = load_tokenizer(bundle.folder / TOKENIZER)
        self._bert, self._toxicity, self._wording = bert, toxicity, Wording(bundle)
        weights = bundle.weights("cascade.")
        self._calibration, self._marked = weights["calibration"], weights["marked"]
        self._doubt = weights["doubt"]
        """By script, the n-gram logit from which a passage goes to the encoder."""
        self.encoded = 0
        """How many comments have reached the encoder, whole or in part."""

    def doubt_everything(self) -> None:
        """Send every passage to the encoder, as a teacher should."""
        self._doubt = np.full(2, -np.inf)

    def __call__(self, texts: Sequence[str], folded: Sequence[str]) -> tuple[Array, Array]:
        """Scores [comments, heads], and evidence [comments, MAX_SPANS, 3]: start, end and kinds, padded with -1."""
        passages = Passages(folded)
        quick = self._wording.logits(passages.texts)
        scores = kinds_within_abuse(logistic(quick[..., None], self._calibration[passages.scripts]))
        evidence = np.full((len(texts), MAX_SPANS, 3), PADDING, np.int32)
        if len(doubtful := np.flatnonzero(quick[:, 0] >= self._doubt[passages.scripts])):
            self.encoded += len(np.unique(passages.owners[doubtful]))
            windows = Windows(self._tokenizer, [passages.texts[row] for row in doubtful])
            rows = doubtful[[owner for owner, _, _ in windows.cuts]]
            vectors, marks = self._bert(windows.ids)
            (read,) = self._toxicity(vectors, quick[rows], passages.scripts[rows, None].astype(np.int32))
            scores[doubtful] = np.maximum.reduceat(read, windows.firsts)
            likely = (passages.worst(scores) >= _LIKELY) @ (1 << np.arange(scores.shape[1]))
            flagged = np.flatnonzero(read.max(axis=1) >= _WORTH_EVIDENCE)
            for owner, (script, tokens) in self._marked_tokens(passages, windows, rows, marks, flagged).items():
                marked, within = self._marked[script]
                if runs := strongest_runs(folded[owner], tokens, marked, within, int(likely[owner])):
                    spans = unfold(texts[owner], [(run.start, run.end) for run in runs])
                    evidence[owner, : len(runs)] = [(*span, run.kinds) for span, run in zip(spans, runs, strict=True)]
        return passages.worst(scores), evidence

    def _marked_tokens(
        self, passages: Passages, windows: Windows, rows: Array, marks: Array, flagged: Array
    ) -> dict[int, tuple[int, list[Run]]]:
        """By comment: its script, and the tokens that could be evidence. Only these windows are given offsets."""
        texts = [passages.texts[row] for row in rows[flagged]]
        found: dict[int, tuple[int, list[Run]]] = {}
        for window, encoding in zip(
            flagged, self._tokenizer.encode_batch(texts, add_special_tokens=False), strict=True
        ):
            row, (_, start, end) = rows[window], windows.cuts[window]
            own = marks[window, windows.lead_in : windows.lead_in + end - start]
            _, tokens = found.setdefault(passages.owners[row], (passages.scripts[row], []))
            tokens += marked_tokens(encoding.offsets[start:end], passages.starts[row], own)
            tokens += learnt_runs(self._wording.learnt_words(passages.texts[row]), passages.starts[row])
        return found
