"""Other ways to run an encoder, for ours to be timed beside."""

import time

import numpy as np
import torch
from transformers import AutoModel, PreTrainedTokenizerFast

from mimawari.scoring.base import FIRST_POSITION, fetch_base
from mimawari.scoring.bundle import MERGED, TOKENIZER


def save_as_transformers(bundle, folder):
    """The bundle's own encoder, adapters and cut vocabulary included, as a model that transformers loads."""
    model = AutoModel.from_pretrained(fetch_base(bundle.manifest), num_hidden_layers=bundle.manifest.layers)
    with np.load(bundle.folder / MERGED) as merged, torch.no_grad():
        weights = {name: torch.from_numpy(merged[name]).float() for name in merged}
        model.resize_token_embeddings(len(weights["words"]), mean_resizing=False)
        model.load_state_dict(weights, strict=False)
        embeddings = model.embeddings
        embeddings.word_embeddings.weight[:] = weights["words"] * weights["words.scale"][:, None]
        embeddings.position_embeddings.weight[FIRST_POSITION[model.config.model_type] :] = weights["positions"]
        embeddings.token_type_embeddings.weight.zero_()
    model.save_pretrained(folder)
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_file=str(bundle.folder / TOKENIZER), pad_token="<pad>", model_max_length=512
    )
    tokenizer.save_pretrained(folder)
    return folder


@torch.inference_mode()
def sorted_rate(model, tokenizer, texts):
    """Comments a second in float32 and length-sorted batches, at the better of two batch sizes. No start-up."""
    rates, texts = [], sorted(texts, key=len)
    model(**tokenizer(texts[:8], padding=True, return_tensors="pt"))
    for size in (8, 32):
        started = time.perf_counter()
        for start in range(0, len(texts), size):
            model(**tokenizer(texts[start : start + size], padding=True, truncation=True, return_tensors="pt"))
        rates.append(len(texts) / (time.perf_counter() - started))
    return max(rates)
