"""Distillation: a teacher's scores on training text and on variations of it, kept in a file."""

import gzip
from collections.abc import Iterable, Sequence
from pathlib import Path
from random import Random

import msgspec

from mimawari.errors import MimawariError
from mimawari.evaluation.examples import Example
from mimawari.evaluation.held_out import assessed
from mimawari.learning.variations import spliced
from mimawari.scoring.cascade import Cascade
from mimawari.scoring.engine import Engine


class _Lesson(msgspec.Struct):
    text: str
    toxicity: float


def write_lessons(teacher: Engine, examples: Sequence[Example], variations: int, out: Path) -> None:
    random, texts = Random(0), [each.text for each in examples]
    texts += [spliced(random.choice(examples), random.choice(examples), random) for _ in range(variations)]
    texts = list(dict.fromkeys(texts))
    if isinstance(teacher.judge, Cascade):
        teacher.judge.doubt_everything()
    scores = assessed(teacher, texts)[0][:, 0].astype(float).round(3).tolist()
    out.write_bytes(gzip.compress(msgspec.json.Encoder().encode_lines(map(_Lesson, texts, scores))))


def read_lessons(files: Iterable[Path]) -> dict[str, float]:
    taught: dict[str, float] = {}
    for file in files:
        try:
            lessons = msgspec.json.Decoder(_Lesson).decode_lines(gzip.decompress(file.read_bytes()))
        except (OSError, EOFError, msgspec.DecodeError) as error:
            raise MimawariError(f"{file} was not written by `mimawari model teach` ({error}).") from error
        taught |= {each.text: each.toxicity for each in lessons}
    return taught
