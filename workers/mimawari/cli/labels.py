"""Pseudo-labels, for a site that has no labels yet."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

import msgspec
import typer

from mimawari.cli.model import need_train_extra
from mimawari.cli.options import Encoding
from mimawari.errors import MimawariError
from mimawari.progress import say

if TYPE_CHECKING:
    from mimawari.learning.answers import Answers, Source
    from mimawari.learning.labelling_files import PseudoLabel
    from mimawari.learning.llm import Llm

T = TypeVar("T")

app = typer.Typer(help=__doc__, no_args_is_help=True)

_ENDPOINT = typer.Option(help="An OpenAI-compatible base URL, ending in /v1. Text is sent there.")
_LLM = typer.Option(help="The model's name at that endpoint.")
Endpoint = Annotated[str | None, _ENDPOINT]
LlmName = Annotated[str | None, _LLM]
Out = Annotated[Path, typer.Option(dir_okay=False, help="The JSON Lines file to write.")]
Rate = Annotated[float | None, typer.Option(min=0.01, help="The most requests a minute.")]
AtOnce = Annotated[int, typer.Option(min=1, max=64, help="The most requests at a time.")]
Request = Annotated[str, typer.Option(help="More fields for each request, as a JSON object. Null leaves one out.")]
Retry = Annotated[bool, typer.Option("--retry-rejected", help="Ask again where an earlier run's answer was rejected.")]


@app.command("llm")
def label(
    file: Annotated[Path, typer.Argument(help="Events as JSON Lines, or CSV with `text`; - for standard input.")],
    guideline: Annotated[Path, typer.Option(help="The site's rules for comments, as UTF-8 text.")],
    endpoint: Annotated[str, _ENDPOINT],
    llm: Annotated[str, _LLM],
    out: Out,
    examples: Annotated[Path | None, typer.Option(help="Labelled comments, as for `evaluate`.")] = None,
    shots: Annotated[int, typer.Option(min=1, max=100, help="How many of those each request shows.")] = 12,
    limit: Annotated[int | None, typer.Option(min=1, help="Label a random sample of this size.")] = None,
    rate: Rate = None,
    at_once: AtOnce = 4,
    request: Request = "{}",
    retry: Retry = False,
    encoding: Encoding = "utf-8",
) -> None:
    """Have an LLM label comments by the site's guideline. Run it again to resume. Exits with 1 if a row was bad."""
    from mimawari.evaluation.examples import example
    from mimawari.evaluation.labelled import read_labelled
    from mimawari.files.reader import EventFile
    from mimawari.files.tally import Tally
    from mimawari.learning import labelling
    from mimawari.learning.answers import digest
    from mimawari.learning.labelling_files import check_out, pseudo_label, read_comments, read_guideline

    check_out(out, [file, guideline, examples])
    known = read_labelled(examples, encoding) if examples else []
    question = labelling.question(read_guideline(guideline), known, shots)
    source = question.put_to(connect(endpoint, llm, rate, request), "llm", at_once)
    with EventFile(file, encoding) as rows:
        tally = Tally(rows)
        comments = read_comments(rows, tally.fault)
    texts = sorted(comments.keys() - {each.text for each in known}, key=digest)[:limit]
    if not texts:
        raise MimawariError(f"{file} holds no comment to label{', beyond those of --examples' if comments else ''}.")
    with _answers(source, retry) as answers:
        labels = answers.about(texts, "Labelling")
    if not labels:
        raise MimawariError(f"No answer could be used. {answers.advice()}")
    found = [example(text, each.level, list(each.categories), None) for text in comments if (each := labels.get(text))]
    _finish(out, [pseudo_label(each, source.origin, comments[each.text]) for each in found])
    raise typer.Exit(1 if tally.faults else 0)


@app.command()
def translate(
    file: Annotated[Path, typer.Argument(help="Labelled English comments, as for `evaluate`.")],
    out: Out,
    ratio: Annotated[str, typer.Option(help="Fine to remove, as in 3:1, or with borderline between: 6:1:3.")] = "1:1",
    limit: Annotated[int | None, typer.Option(min=1, help="The most comments to write.")] = None,
    language: Annotated[Literal["ja", "de", "fr"], typer.Option(help="What to translate into.")] = "ja",
    endpoint: Endpoint = None,
    llm: LlmName = None,
    translator: Annotated[
        str | None, typer.Option(help="Instead of an LLM: a translation model's name on huggingface.co, or its folder.")
    ] = None,
    prefix: Annotated[str | None, typer.Option(help="What the translator wants before each sentence.")] = None,
    first_token: Annotated[str | None, typer.Option(help="The translator's token for the language.")] = None,
    rate: Rate = None,
    at_once: AtOnce = 4,
    request: Request = "{}",
    retry: Retry = False,
    encoding: Encoding = "utf-8",
) -> None:
    """Translate a labelled English set, rebalanced to a ratio of levels. Run it again to resume."""
    from dataclasses import replace

    from mimawari.evaluation.labelled import read_labelled
    from mimawari.files.reader import EventFile
    from mimawari.learning import translation
    from mimawari.learning.labelling_files import check_out, pseudo_label, read_comments

    if bool(endpoint) == bool(translator) or bool(endpoint) != bool(llm) or (endpoint and (prefix or first_token)):
        raise MimawariError("Pass --endpoint with --llm, or else --translator, which takes --prefix and --first-token.")
    if not file.is_file():
        raise MimawariError(f"{file} is not a file. Name the labelled set, saved to one if it comes from a pipe.")
    parts = translation.parse_ratio(ratio)
    check_out(out, [file])
    examples = read_labelled(file, encoding)
    with EventFile(file, encoding) as rows:  # For articles and times alone, which a labelled row need not have right.
        comments = read_comments(rows, lambda *_: None)
    if endpoint and llm:
        source = translation.question(language).put_to(connect(endpoint, llm, rate, request), "translation", at_once)
    else:
        need_train_extra()
        from mimawari.learning.translation_model import Translator

        source = Translator(str(translator), language, prefix, first_token).source()
    with _answers(source, retry) as answers:
        pairs = translation.rebalanced(examples, parts, limit, answers.about)
    _finish(out, [pseudo_label(replace(e, text=text), source.origin, comments.get(e.text)) for e, text in pairs])


def connect(endpoint: str, model: str, rate: float | None = None, request: str = "{}") -> "Llm":
    from mimawari.learning.llm import Llm
    from mimawari.settings import load_settings

    try:
        fields = msgspec.json.decode(request, type=dict[str, object])
    except ValueError as error:
        raise MimawariError(f"""--request must be a JSON object, such as '{{"seed": 1}}': {error}.""") from error
    if fields.keys() & {"model", "messages", "stream"}:
        raise MimawariError("--request cannot set `model`, `messages` or `stream`. Leave them out.")
    key = load_settings().llm_key
    return Llm(endpoint, model, key.get_secret_value() if key else None, rate, fields)


@contextmanager
def _answers(source: "Source[T]", retry: bool) -> "Iterator[Answers[T]]":
    from mimawari.learning.answers import Answers, open_cache
    from mimawari.settings import load_settings

    with open_cache(load_settings().home / "answers.db") as cache:
        answers = Answers(source, cache, retry)
        try:
            yield answers
        except BaseException:
            if answers.asked + answers.cached > answers.rejected.total():
                say("The answers so far are kept. Run the same command to go on.")
            raise
        finally:
            if answers.asked + answers.cached:
                say(answers.summary())


def _finish(out: Path, labels: "Sequence[PseudoLabel]") -> None:
    from mimawari.learning.labelling_files import write

    write(out, labels)
    levels = Counter(each.level for each in labels)
    counts = f"{levels[0]:,} fine, {levels[1]:,} borderline, {levels[2]:,} remove"
    say(f"Wrote {len(labels):,} comments to {out} ({counts}), for `mimawari train --pseudo`.")
