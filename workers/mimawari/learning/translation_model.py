"""A sequence-to-sequence translation model on this machine. Needs the `train` extra."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from mimawari.errors import MimawariError
from mimawari.learning.answers import Source
from mimawari.learning.llm import Rejection
from mimawari.learning.translation import checked

_BATCH = 16
_LONGEST = 200
"""Tokens in a sentence. Its translation may have twice as many, within the 512 that such models take."""
# These models learn from single sentences, and drop some when given several.
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<![A-Z]\.)(?<!\b[A-Z][a-z]\.)(?<!Mrs\.)\s+|\n")


class Translator:
    def __init__(self, name: str, language: str, prefix: str | None, first_token: str | None) -> None:
        """A model of many languages is told which by a `prefix` to its input, or the `first_token` of its output."""
        try:
            self._model: Any = AutoModelForSeq2SeqLM.from_pretrained(name, trust_remote_code=False)
            self._tokenizer: Any = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        except (OSError, ValueError, ImportError) as error:
            raise MimawariError(f"Cannot load {name} as a translation model: {str(error).strip()[:400]}") from error
        self._name, self._language = name, language
        self._prefix = self._usual_prefix() if prefix is None else prefix
        if first_token and first_token not in self._tokenizer.get_vocab():
            raise MimawariError(f"{name} has no token {first_token}. Its model card names the one for the language.")
        self._first = self._tokenizer.convert_tokens_to_ids(first_token) if first_token else None

    def source(self) -> Source[str]:
        name, version = self._name, self._model.config._commit_hash
        if (folder := Path(name).resolve()).is_dir():
            name = folder.name
            version = sorted((e.name, e.stat().st_size, e.stat().st_mtime_ns) for e in folder.iterdir() if e.is_file())
        terms = name, version, self._language, self._prefix, self._first
        return Source(f"translation:{name}", str, terms, self._translate)

    def _usual_prefix(self) -> str:
        """T5 lists its languages, each with its prefix."""
        tasks = getattr(self._model.config, "task_specific_params", None) or {}
        known = {k.rpartition("_")[2]: v.get("prefix", "") for k, v in tasks.items() if "translation_en_to_" in k}
        if known and self._language not in known:
            raise MimawariError(
                f"{self._name} translates into {', '.join(known)}, and not {self._language}. "
                "Name another --translator or --language."
            )
        return str(known.get(self._language, ""))

    def _translate(self, texts: Sequence[str]) -> Iterator[tuple[str, str | Rejection]]:
        for start in range(0, len(texts), _BATCH):
            split = {
                text: [each.strip() for each in _SENTENCE_END.split(text) if each.strip()]
                for text in texts[start : start + _BATCH]
            }
            done = self._sentences([each for sentences in split.values() for each in sentences])
            for text, sentences in split.items():
                parts = [part for each in sentences if (part := done.get(each)) is not None]
                whole = ("" if self._language == "ja" else " ").join(parts)
                yield text, checked(text, whole, self._language) if len(parts) == len(sentences) else Rejection.CUT_OFF

    def _sentences(self, sentences: Sequence[str]) -> dict[str, str]:
        """Leaves out one that is too long, or whose translation does not end."""
        sizes = {each: len(self._tokenizer(self._prefix + each, verbose=False).input_ids) for each in sentences}
        ordered, done = sorted((each for each in sizes if sizes[each] <= _LONGEST), key=sizes.__getitem__), {}
        forced = {} if self._first is None else {"forced_bos_token_id": self._first}
        for start in range(0, len(ordered), _BATCH):
            batch = ordered[start : start + _BATCH]
            inputs = self._tokenizer([self._prefix + each for each in batch], padding=True, return_tensors="pt")
            room = 2 * sizes[batch[-1]] + 16
            # Marian forces an end at the limit, which would hide that the sentence was cut.
            outputs = self._model.generate(
                **inputs, **forced, max_length=room, do_sample=False, forced_eos_token_id=None
            )
            for sentence, ids in zip(batch, outputs.tolist(), strict=True):
                if self._tokenizer.eos_token_id in ids[1:]:
                    done[sentence] = self._tokenizer.decode(ids[1 + len(forced) :], skip_special_tokens=True).strip()
        return done
