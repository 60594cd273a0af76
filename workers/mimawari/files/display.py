"""Decisions on stdout: JSON Lines when piped, a table on a terminal."""

import sys
from collections.abc import Iterable

import msgspec
from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from mimawari.events.outbound import Decision
from mimawari.files.lines import print_lines
from mimawari.policy.explain import explain
from mimawari.policy.site import Language

_COLOURS = {"allow": "green", "review": "yellow", "hide": "bold red"}
_COLUMNS = {"comment": 12, "action": 6, "toxic": 5, "off": 4, "reasons": 16}


class Display:
    def __init__(self, language: Language | None = None) -> None:
        """With a language, each flagged comment is explained in it."""
        self._language = language
        self._table = Console(highlight=False) if sys.stdout.isatty() else None
        self._headed = False

    def show(self, decided: Iterable[tuple[Decision, str]]) -> None:
        """Print decisions, each with the text that it is about."""
        if self._table is None:
            print_lines(_explained(*each, self._language) if self._language else each[0] for each in decided)
            return
        for decision, text in decided:
            if not self._headed:
                self._print(self._table, [Text(name, "bold") for name in (*_COLUMNS, "text")])
                self._headed = True
            self._print(self._table, _cells(decision, text))
            for each in explain(decision, text, self._language) if self._language else ():
                self._table.print(Padding(Text(_printable(each.text), "italic"), (0, 0, 0, _COLUMNS["comment"] + 2)))

    @staticmethod
    def _print(console: Console, cells: list[Text]) -> None:
        for cell, width in zip(cells, _COLUMNS.values(), strict=False):
            cell.truncate(width, overflow="ellipsis", pad=True)
        console.print(Text("  ").join(cells), no_wrap=True, overflow="ellipsis")


def _explained(decision: Decision, text: str, language: Language) -> dict[str, object]:
    return msgspec.structs.asdict(decision) | {"explanations": explain(decision, text, language)}


def _cells(decision: Decision, text: str) -> list[Text]:
    action, scores = decision.meant, decision.scores
    shown = Text(_printable(text[:400]))
    for evidence in decision.evidence:
        shown.stylize("underline red", evidence.start, evidence.end)
    return [
        Text(_printable(decision.comment_id), "dim"),
        Text(action, _COLOURS[action]),
        Text(f"{scores.toxicity:.2f}" if scores else "-"),
        Text(f"{scores.off_topic:.2f}" if scores and scores.off_topic is not None else "-"),
        Text(" ".join(["(watch)"] * decision.watch_only + [*decision.reasons])),
        shown,
    ]


def _printable(text: str) -> str:
    """One for one, so that offsets hold. A comment must not be able to drive the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)
