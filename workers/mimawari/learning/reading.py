"""What a bundle's frozen encoder makes of passages. It is the slow part of training on, so it is kept on disk."""

from collections.abc import Sequence
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from random import Random

import numpy as np
from rich.console import Console
from rich.progress import track

from mimawari.evaluation.corpus import WRITTEN_THREADS, Corpus
from mimawari.events.text import fold
from mimawari.places import cached
from mimawari.scoring.build import encoder_digest
from mimawari.scoring.bundle import TOKENIZER, Array, Bundle
from mimawari.scoring.encoder import best_encoder
from mimawari.scoring.heads import Stage
from mimawari.scoring.passages import Passages
from mimawari.scoring.windows import first_windows, load_tokenizer

_AT_ONCE = 1000
_ANCHORS = {"written_ja": 7000, "written_en": 2000, WRITTEN_THREADS: 3000}


class Reader:
    def __init__(self, bundle: Bundle, shows_progress: bool) -> None:
        self._bundle, self._digest, self._shows_progress = bundle, encoder_digest(bundle), shows_progress

    @cached_property
    def _bert(self) -> Stage:
        return best_encoder(self._bundle)

    def vectors(self, passages: Sequence[str], checkpoints: Path, doing: str) -> Array:
        """In half precision. What an earlier run left in `checkpoints` is not read again."""
        checkpoints.mkdir(0o700, parents=True, exist_ok=True)
        tokenizer, parts = load_tokenizer(self._bundle.folder / TOKENIZER), []
        starts = range(0, len(passages), _AT_ONCE)
        for start in track(starts, doing, console=Console(stderr=True), disable=not self._shows_progress):
            some = passages[start : start + _AT_ONCE]
            file = checkpoints / f"{self._key(some)}.npy"
            if not file.exists():
                np.save(partly := checkpoints / "part.npy", self._bert(first_windows(tokenizer, some))[0].astype("f2"))
                partly.replace(file)
            parts.append(np.load(file))
        return np.concatenate(parts)

    def anchors(self) -> tuple[Passages, Array]:
        """Some of the project's own text, on which a bundle is held to what it said before; and their vectors."""
        own, random = Corpus.own("train"), Random(0)
        kinds = {name: own.comments(name) if name == WRITTEN_THREADS else own.labelled(name) for name in _ANCHORS}
        passages = Passages(
            [fold(e.text) for name, count in _ANCHORS.items() for e in random.sample(kinds[name], count)]
        )
        doing = "Reading what must not be forgotten"
        folder = cached(f"anchors/{self._key(passages.texts)}", lambda new: self.vectors(passages.texts, new, doing))
        return passages, Reader(self._bundle, False).vectors(passages.texts, folder, doing)

    def _key(self, passages: Sequence[str]) -> str:
        return sha256("\0".join([self._digest, *passages]).encode()).hexdigest()[:16]
