"""The pretrained encoder that a bundle's adapters are added to."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from safetensors import safe_open
from tokenizers import Tokenizer

from mimawari.errors import MimawariError
from mimawari.scoring.bundle import Array, Manifest

_FILES = ["config.json", "model.safetensors", "tokenizer.json"]
# The position that each supported architecture gives to the first token.
FIRST_POSITION = {"bert": 0, "roberta": 2, "xlm-roberta": 2}
_SERVED_SCRIPTS = re.compile("[ -@[-~\u2000-\u2bff\u3000-\u30ff\u4e00-\u9fff\U0001f000-\U0001faff]+")


def fetch_base(manifest: Manifest) -> Path:
    """The folder of a bundle's base encoder, downloaded if it is not a folder already."""
    name, folder = manifest.base, Path(manifest.base)
    if not folder.is_dir():
        from huggingface_hub import snapshot_download

        try:
            folder = Path(snapshot_download(name, revision=manifest.base_revision, allow_patterns=_FILES))
        except Exception as error:  # The hub's client raises its own, its HTTP library's and OS errors.
            raise MimawariError(
                f"Cannot download the base encoder {name} from huggingface.co ({error}). Check the "
                "connection, or copy in a folder made by `mimawari model build` and name it as the model."
            ) from error
    if missing := [file for file in _FILES if not (folder / file).is_file()]:
        raise MimawariError(f"The base encoder {name} lacks {', '.join(missing)}. Choose one that has it.")
    config = json.loads((folder / "config.json").read_bytes())
    if config.get("model_type") not in FIRST_POSITION or config.get("hidden_act") != "gelu":
        raise MimawariError(f"The base encoder {name} must be one of {', '.join(FIRST_POSITION)}, with GELU.")
    if config["num_hidden_layers"] < manifest.layers:
        raise MimawariError(f"The base encoder {name} has only {config['num_hidden_layers']} layers. Lower --layers.")
    return folder


@contextmanager
def pretrained(base: Path) -> Iterator[Callable[[str], Array]]:
    """The base's arrays, by their names in transformers' BERT."""
    with safe_open(base / "model.safetensors", "numpy") as file:
        # A checkpoint saved with a task head puts the encoder under a prefix.
        names = {name.removeprefix("bert.").removeprefix("roberta."): name for name in file.keys()}  # noqa: SIM118
        yield lambda name: file.get_tensor(names[name]).astype(np.float32, copy=False)


def word_embeddings(base: Path) -> Array:
    with pretrained(base) as weight:
        return weight("embeddings.word_embeddings.weight")


def served_tokenizer(base: Path) -> tuple[Tokenizer, list[int]]:
    """The base's tokenizer as it is trained and served, and the embedding row of each of its ids.

    A Unigram vocabulary keeps single characters and the pieces that folded Japanese or English can hold.
    Those languages tokenise as before, at a third of the load time and memory.
    """
    spec = json.loads((base / "tokenizer.json").read_bytes())
    spec["truncation"] = spec["padding"] = None
    if not isinstance(spec["model"]["vocab"], list):  # Only a Unigram's is, and older files name no type.
        tokenizer = Tokenizer.from_str(json.dumps(spec))
        return tokenizer, list(range(tokenizer.get_vocab_size()))
    pieces = spec["model"]["vocab"]
    # Ids up to the leading special tokens must not move: the template and `unk_id` name them.
    special = {token["id"] for token in spec["added_tokens"]}
    fixed = next(row for row in range(len(pieces)) if row not in special and row > spec["model"]["unk_id"])
    rows = [
        row
        for row, (piece, _) in enumerate(pieces)
        if row < fixed or len(piece) == 1 or _SERVED_SCRIPTS.fullmatch(piece)
    ]
    spec["model"]["vocab"] = [pieces[row] for row in rows]
    spec["added_tokens"] = [token for token in spec["added_tokens"] if token["id"] < fixed]
    return Tokenizer.from_str(json.dumps(spec)), rows
