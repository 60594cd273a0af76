"""`mimawari moderate`, start-up included, beside the same encoder in length-sorted transformers."""

import subprocess
import sys
import time

import pytest
import torch
from transformers import AutoModel, PreTrainedTokenizerFast

from benchmarks import workload
from benchmarks.rig import peak_megabytes
from mimawari.scoring.base import fetch_base
from tests.newsroom import as_bytes


@pytest.fixture(scope="module")
def transformers_rate(bundle):
    """The encoder alone, without start-up, articles, heads or policy."""
    base = fetch_base(bundle.manifest)
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=str(base / "tokenizer.json"), pad_token="<pad>")
    model = AutoModel.from_pretrained(base, num_hidden_layers=bundle.manifest.layers).eval()

    @torch.inference_mode()
    def rate(texts):
        started, texts = time.perf_counter(), sorted(texts, key=len)
        for start in range(0, len(texts), 8):
            model(**tokenizer(texts[start : start + 8], padding=True, return_tensors="pt"))
        return len(texts) / (time.perf_counter() - started)

    rate(["warm"] * 16)
    return rate


@pytest.mark.parametrize(("length", "size"), [("news", 1), ("news", 1000), ("news", 10_000), ("short", 30_000)])
def test_moderate(benchmark, report, tmp_path, transformers_rate, length, size):
    events, file = list(workload.comments(size, length)), tmp_path / "events.jsonl"
    file.write_bytes(b"\n".join(map(as_bytes, workload.ARTICLES + events)))

    def moderate():
        command = [sys.executable, "-m", "mimawari", "moderate", file]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            for number, _ in enumerate(process.stdout, 1):
                if number == size - 600:  # Late, and while the process is sure to be there.
                    report(peak_mb=peak_megabytes(process))
        assert (process.returncode, number) == (0, size)

    benchmark.pedantic(moderate, rounds=3 if size <= 1000 else 1)
    peer = transformers_rate([each["text"] for each in events[:600]])
    report(seconds=round(benchmark.stats["median"], 2), per_second=round(size / benchmark.stats["median"]))
    report(transformers_per_second=round(peer))
