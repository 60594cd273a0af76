"""The data and training of the conflict model."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from mimawari.cli.labels import Endpoint, LlmName, connect
from mimawari.cli.options import Encoding, Model, Out, chosen_bundle
from mimawari.errors import MimawariError
from mimawari.progress import say, step


def pseudo(
    out: Out,
    opinions: Annotated[Path | None, typer.Option(help="CSV or JSON Lines with a `text` column.")] = None,
    topic: Annotated[str | None, typer.Option(help="Instead of --opinions: have the LLM write some on this.")] = None,
    count: Annotated[int, typer.Option(min=6, max=20_000, help="How many it writes.")] = 100,
    language: Annotated[Literal["ja", "en"], typer.Option(help="What it writes them in.")] = "ja",
    endpoint: Endpoint = None,
    llm: LlmName = None,
    model: Model = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Build a pseudo data set of opinions and their conflicts, for `model conflict`."""
    from mimawari.learning import pseudo, pseudo_files

    if bool(opinions) == bool(topic) or bool(endpoint) != bool(llm) or (topic and not endpoint):
        raise MimawariError("Pass --opinions or --topic. A topic needs an LLM, which is --endpoint with --llm.")
    _new_folder(out)
    bundle = chosen_bundle(model)
    client = connect(endpoint, llm) if endpoint and llm else None
    texts = pseudo_files.read_texts(opinions, encoding) if opinions else []
    failure = None  # What the LLM has given by then is kept.
    try:
        for text in pseudo.generate(client, topic, count, language) if client and topic else ():
            texts.append(text)
            if len(texts) % 10 == 0:
                say(f"Opinions: {len(texts)}")
    except MimawariError as error:
        if len(texts) < pseudo.FEWEST:
            raise
        failure = error
    clustering = pseudo.cluster(pseudo.embed(bundle, texts))
    guesses, rated = pseudo.guess_levels(clustering), {}
    try:
        for pair in guesses:
            if client and not failure and (level := pseudo.ask_level(client, texts, clustering, pair)):
                rated[pair] = level
    except MimawariError as error:
        failure = error
    levels = guesses | rated
    pseudo_files.write(out, pseudo.in_time(texts, clustering.labels, levels), levels, clustering.inertias)
    say(f"Wrote {len(texts):,} opinions in {len(clustering.centres)} clusters to {out}.")
    if guessed := [f"{a}-{b}" for a, b in guesses if (a, b) not in rated]:
        which = f"The LLM gave no level for {', '.join(guessed)}, so those" if client else "The levels"
        say(f"{which} are guesses from distance. Edit {out / pseudo_files.CONFLICTS} before you train.")
    if failure:
        raise failure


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
    from mimawari.scoring.bundle import Bundle

    _new_folder(out)
    more = [pseudo.discussion(*pseudo_files.read(folder, encoding)) for folder in sets or ()]
    bundle = chosen_bundle(model)
    with step("Scoring the threads and fitting"):
        weights = bundle.weights("") | refit(bundle, Corpus(data, "train") if data else None, more)
    written = Bundle.write(out, bundle.manifest, weights)
    for each in bundle.folder.iterdir() if bundle.manifest.classifier else ():  # Those cannot be built again.
        if not (out / each.name).exists():
            shutil.copyfile(each, out / each.name)
    say(f"Wrote {written.version} to {out}.")


def _new_folder(out: Path) -> None:
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise MimawariError(f"Cannot make {out}: {error.strerror}.") from error
    if any(out.iterdir()):
        raise MimawariError(f"{out} is not empty, and its files may have been edited. Name a new folder.")
