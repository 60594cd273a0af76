"""Check the GPU encoder against the CPU's, and time it beside sentence-transformers with the same weights.

python -m benchmarks.gpu [BUNDLE]
"""

import json
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from sentence_transformers import SentenceTransformer

from benchmarks import workload
from benchmarks.peers import save_as_transformers
from mimawari.events.text import fold
from mimawari.scoring.build import serving_bundle
from mimawari.scoring.bundle import TOKENIZER
from mimawari.scoring.encoder import Encoder, has_gpu
from mimawari.scoring.engine import Engine
from mimawari.scoring.heads import Toxicity
from mimawari.scoring.packed import PackedEncoder
from mimawari.scoring.relevance import Relevance
from mimawari.scoring.windows import PADDING, Windows, load_tokenizer

DEVICE = "cuda" if has_gpu() else "cpu"
COMMENTS = 20_000 if DEVICE == "cuda" else 40
BATCH = 2000


def seconds(work, rounds=3):
    work()
    taken = []
    for _ in range(rounds):
        started = time.perf_counter()
        work()
        taken.append(time.perf_counter() - started)
    return statistics.median(taken)


def show(**figures):
    print(json.dumps(figures), flush=True)


def parity(bundle, packed, peer):
    """Batches of several sizes, so that both recorded graphs and plain launches are checked."""
    engines = [Engine(bundle, each, Toxicity(bundle), Relevance(bundle)) for each in (packed, Encoder(bundle))]
    texts = [each["text"] for each in workload.comments(min(600, COMMENTS), "short", abuse=0.3)]
    for engine in engines:
        engine.judge.doubt_everything()
    theirs = engines[1](texts, [""] * len(texts))[0][:, :-1]
    for size in (1, 7, 60, 600):
        parts = [texts[start : start + size] for start in range(0, len(texts), size)]
        gaps = np.abs(np.concatenate([engines[0](part, [""] * len(part))[0][:, :-1] for part in parts]) - theirs)
        show(check="scores, against the CPU's", batch=size, mean_gap=float(gaps.mean()), largest=float(gaps.max()))
        assert gaps.mean() < 0.005
    folded = [fold(text) for text in texts]
    ours = packed(Windows(load_tokenizer(bundle.folder / TOKENIZER), folded).ids)[0]
    theirs = peer.encode(folded).astype(np.float32)
    error = float(np.linalg.norm(ours[:, : theirs.shape[1]] - theirs) / np.linalg.norm(theirs))
    show(check="mean vectors, against sentence-transformers'", relative_error=error)
    assert error < 0.01


def speed(bundle, packed, peer, length):
    """From text to vectors in host memory, with every comment read whole. Triton calls with two at once."""
    tokenizer = load_tokenizer(bundle.folder / TOKENIZER)
    texts = [fold(each["text"]) for each in workload.comments(COMMENTS, length)]
    batches = [texts[start : start + BATCH] for start in range(0, len(texts), BATCH)]

    def rate(encode, callers, rounds=3):
        with ThreadPoolExecutor(callers) as threads:
            return round(len(texts) / seconds(lambda: [len(each) for each in threads.map(encode, batches)], rounds))

    ours = {callers: rate(lambda batch: packed(Windows(tokenizer, batch).ids)[0], callers) for callers in (1, 2)}
    theirs = {
        f"{callers} x {size}": rate(partial(peer.encode, batch_size=size), callers, 1)
        for callers, size in ((1, 128), (1, 512), (2, 512))
    }
    show(
        length=length,
        tokens=round((Windows(tokenizer, batches[0]).ids != PADDING).sum() / len(batches[0])),
        ours_by_callers=ours,
        peer_by_callers_and_batch=theirs,
        ratio=round(max(ours.values()) / max(theirs.values()), 2),
        one_comment_ms=round(1000 * seconds(lambda: packed(Windows(tokenizer, texts[:1]).ids), 30), 2),
        peer_one_comment_ms=round(1000 * seconds(lambda: peer.encode(texts[:1]), 30), 2),
    )


def main(folder=None):
    bundle = serving_bundle(folder and Path(folder))
    show(device=torch.cuda.get_device_name() if DEVICE == "cuda" else "no GPU: this only tries the script")
    with TemporaryDirectory() as scratch:
        peer = SentenceTransformer(str(save_as_transformers(bundle, Path(scratch))), device=DEVICE).half()
    packed = PackedEncoder(bundle, DEVICE)
    parity(bundle, packed, peer)
    for length in ("news", "short"):
        speed(bundle, packed, peer, length)


if __name__ == "__main__":
    main(*sys.argv[1:])
