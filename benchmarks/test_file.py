"""`mimawari moderate`, start-up included, and the encoder alone, each beside length-sorted transformers."""

import statistics
import subprocess
import sys
import time
from functools import cache

import pytest
from transformers import AutoModel, AutoTokenizer

from benchmarks import workload
from benchmarks.peers import save_as_transformers, sorted_rate
from benchmarks.rig import peak_megabytes
from mimawari.events.text import fold
from mimawari.scoring.bundle import TOKENIZER
from mimawari.scoring.encoder import Encoder
from mimawari.scoring.engine import Engine
from mimawari.scoring.windows import Windows, load_tokenizer
from tests.newsroom import as_bytes

PEERS = {"ja": "FacebookAI/xlm-roberta-base", "en": "unitary/toxic-bert"}
PEER_COMMENTS = {"news": 96, "short": 480}


def texts_of(*arguments, **options):
    return [each["text"] for each in workload.comments(*arguments, **options)]


def rate_of(name, texts):
    return sorted_rate(AutoModel.from_pretrained(name).eval(), AutoTokenizer.from_pretrained(name), texts)


@cache
def peer_rate(language, length):
    return rate_of(PEERS[language], texts_of(PEER_COMMENTS[length], length, language=language))


@pytest.mark.parametrize(
    ("language", "length", "abuse", "size"),
    [
        ("ja", "news", 0.03, 1),
        ("ja", "news", 0.03, 5000),
        ("ja", "news", 0.03, 50_000),
        ("ja", "news", 0.3, 5000),
        ("ja", "short", 0.03, 30_000),
        ("ja", "short", 0.3, 30_000),
        ("en", "news", 0.03, 10_000),
        ("en", "news", 0.3, 10_000),
    ],
)
def test_moderate(benchmark, report, tmp_path, bundle, language, length, abuse, size):
    events, file = list(workload.comments(size, length, abuse=abuse, language=language)), tmp_path / "events.jsonl"
    file.write_bytes(b"\n".join(map(as_bytes, workload.ARTICLES + events)))
    peaks = [0]

    def moderate():
        command = [sys.executable, "-m", "mimawari", "moderate", file]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            for number, _ in enumerate(process.stdout, 1):
                if number == size - 600:  # Late, and while the process is sure to be there.
                    peaks.append(peak_megabytes(process))
        assert (process.returncode, number) == (0, size)

    benchmark.pedantic(moderate, rounds=3 if size <= 5000 else 1)
    seconds = benchmark.stats["median"]
    report(seconds=round(seconds, 2))
    if size == 1:
        assert seconds < 2
        return
    engine, sample, peer = (
        Engine.in_process(bundle),
        [each["text"] for each in events[:2000]],
        peer_rate(language, length),
    )
    engine(sample, [""] * len(sample))
    report(per_second=round(size / seconds), peer_per_second=round(peer, 1), ratio=round(size / seconds / peer))
    report(peak_mb=max(peaks), characters=round(statistics.mean(map(len, sample))))
    report(reach_the_encoder=engine.judge.encoded / len(sample))
    assert max(peaks) < 1000
    assert size / seconds / peer >= 50 or abuse > 0.03 or language == "en"


@pytest.mark.parametrize("length", ["news", "short"])
def test_encoder_alone(benchmark, report, tmp_path, bundle, length):
    texts = [fold(text) for text in texts_of(3 * PEER_COMMENTS[length], length)]
    encoder, tokenizer = Encoder(bundle), load_tokenizer(bundle.folder / TOKENIZER)
    benchmark.pedantic(lambda: encoder(Windows(tokenizer, texts).ids), rounds=3)
    ours, theirs = len(texts) / benchmark.stats["median"], rate_of(save_as_transformers(bundle, tmp_path), texts)
    report(per_second=round(ours), transformers_per_second=round(theirs), ratio=round(ours / theirs, 1))
    assert ours / theirs >= 2


@pytest.mark.parametrize("abuse", [0.03, 1])
def test_one_comment(benchmark, report, bundle, abuse):
    engine, events, taken = Engine.in_process(bundle), list(workload.comments(500, abuse=abuse)), []

    def one_by_one():
        for each in events:
            started = time.perf_counter()
            engine([each["text"]], [workload.LEADS[each["article_id"]]])
            taken.append(1000 * (time.perf_counter() - started))

    benchmark.pedantic(one_by_one, rounds=1)
    report(median_ms=round(statistics.median(taken), 1), p99_ms=round(statistics.quantiles(taken, n=100)[-1], 1))
    assert statistics.median(taken) < 30
