"""Flame watch on a file, and the data and training of its conflict model."""

import asyncio
import sys
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import typer

from mimawari.cli.model import Model, Out
from mimawari.cli.moderate import Encoding, Site
from mimawari.errors import MimawariError


def flame(
    file: Annotated[
        Path, typer.Argument(help="Events as JSON Lines, or CSV with `text`, `article_id` and `created_at`.")
    ],
    model: Model = None,
    encoding: Encoding = "utf-8",
    site: Site = "default",
) -> None:
    """Print each article's flame risk, the highest first, with no services. Exits with 1 if a row was bad."""
    from mimawari.files.reader import EventFile
    from mimawari.files.tally import Tally
    from mimawari.progress import step
    from mimawari.scoring.build import serving_bundle
    from mimawari.scoring.in_process import InProcessScorer
    from mimawari.settings import load_settings
    from mimawari.watch.file import flames, signals_in

    with EventFile(file, encoding, site) as rows:
        scorer, tally = InProcessScorer(serving_bundle(model or load_settings().model)), Tally(rows)
        with step("Scoring the comments"):
            signals = asyncio.run(signals_in(rows, scorer, tally.fault))
    found = sorted(flames(signals), key=lambda each: (-each.peak_risk, each.site, each.article_id))
    sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(found))
    raise typer.Exit(1 if tally.faults else 0)


def pseudo(
    out: Out,
    opinions: Annotated[Path | None, typer.Option(help="CSV or JSON Lines with a `text` column.")] = None,
    topic: Annotated[str | None, typer.Option(help="Instead of --opinions: have the LLM write some on this.")] = None,
    count: Annotated[int, typer.Option(min=6, max=20_000, help="How many it writes.")] = 100,
    language: Annotated[Literal["ja", "en"], typer.Option(help="What it writes them in.")] = "ja",
    endpoint: Annotated[str | None, typer.Option(help="An OpenAI-compatible base URL, ending in /v1.")] = None,
    llm: Annotated[str | None, typer.Option(help="The model's name at that endpoint.")] = None,
    model: Model = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Build a pseudo data set of opinions and their conflicts, for `model conflict`."""
    from mimawari.learning import pseudo, pseudo_files
    from mimawari.learning.llm import Llm
    from mimawari.scoring.build import serving_bundle
    from mimawari.settings import load_settings

    if bool(opinions) == bool(topic) or bool(endpoint) != bool(llm) or (topic and not endpoint):
        raise MimawariError("Pass --opinions or --topic. A topic needs an LLM, which is --endpoint with --llm.")
    if (out / pseudo_files.CONFLICTS).exists():
        raise MimawariError(f"{out} holds a data set, which may have been edited. Name a new folder.")
    settings = load_settings()
    key, bundle = settings.llm_key and settings.llm_key.get_secret_value(), serving_bundle(model or settings.model)
    client = Llm(endpoint, llm, key or None) if endpoint and llm else None
    texts = pseudo_files.read_texts(opinions, encoding) if opinions else []
    if client and topic:
        texts = pseudo.generate(
            client, topic, count, language, lambda n: _say(f"Opinions: {n}") if n % 10 == 0 else None
        )
    clustering = pseudo.cluster(pseudo.embed(bundle, texts))
    levels, guessed = pseudo.guess_levels(clustering), []

    def save() -> None:
        pseudo_files.write(out, pseudo.in_time(texts, clustering.labels, levels), levels, clustering.inertias)

    save()  # Before the LLM rates them, so that its failure loses no opinion.
    for pair, guess in levels.items():
        if not (level := client and pseudo.ask_level(client, texts, clustering, pair)):
            guessed.append(f"{pair[0]}-{pair[1]}")
        levels[pair] = level or guess
    save()
    _say(f"Wrote {len(texts):,} opinions in {len(clustering.centres)} clusters to {out}.")
    if guessed:
        which = f"The LLM gave no level for {', '.join(guessed)}, so those" if client else "The levels"
        _say(f"{which} are guesses from distance. Edit {out / pseudo_files.CONFLICTS} before you train.")


def conflict(
    out: Out,
    sets: Annotated[list[Path] | None, typer.Argument(help="Folders that `model pseudo` wrote.")] = None,
    data: Annotated[Path | None, typer.Option(help="The folder of corpora, for `news_threads`.")] = None,
    model: Model = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Fit a bundle's conflict model anew, on the project's own threads and on pseudo data sets."""
    import shutil

    from mimawari.evaluation.corpus import Corpus
    from mimawari.learning import pseudo, pseudo_files
    from mimawari.learning.conflict import refit
    from mimawari.progress import step
    from mimawari.scoring.build import serving_bundle
    from mimawari.scoring.bundle import Bundle
    from mimawari.settings import load_settings

    if out.exists() and any(out.iterdir()):
        raise MimawariError(f"{out} is not empty. Name a new folder.")
    more = [pseudo.discussion(*pseudo_files.read(folder, encoding)) for folder in sets or ()]
    bundle = serving_bundle(model or load_settings().model)
    with step("Scoring the threads and fitting"):
        weights = bundle.weights("") | refit(bundle, Corpus(data, "train") if data else None, more)
    written = Bundle.write(out, bundle.manifest, weights)
    for each in bundle.folder.iterdir() if bundle.manifest.classifier else ():  # Those cannot be built again.
        if not (out / each.name).exists():
            shutil.copyfile(each, out / each.name)
    _say(f"Wrote {written.version} to {out}.")


def _say(message: str) -> None:
    print(message, file=sys.stderr)
