"""Erasure and retention."""

from typing import Annotated

import typer

from mimawari.cli.database import Site, checked_id, with_database
from mimawari.errors import MimawariError
from mimawari.progress import say


def erase(
    site: Site,
    comment: Annotated[str | None, typer.Option(help="A comment's id.", callback=checked_id)] = None,
    author: Annotated[str | None, typer.Option(help="An author's id.", callback=checked_id)] = None,
) -> None:
    """Erase a comment, or all that an author has written and reported, for good."""
    from mimawari.privacy import erasure
    from mimawari.store.audit import OPERATOR

    if bool(comment) == bool(author):
        raise MimawariError("Pass either --comment or --author.")
    erasing = erasure.erase_author if author else erasure.erase_comment
    count = with_database(lambda database: erasing(database, site, author or comment or "", OPERATOR))
    say(f"Comments erased: {count:,}")


def retention(
    site: Site,
    days: Annotated[int | None, typer.Option(min=1, max=36_500, help="Purge text that is older, for good.")] = None,
    forever: Annotated[bool, typer.Option("--forever", help="Keep text until it is deleted.")] = False,
) -> None:
    """Set or print how long a site's text is kept. A running `serve` does the purging."""
    from mimawari.privacy import retention
    from mimawari.store.audit import OPERATOR

    if days and forever:
        raise MimawariError("Pass either --days or --forever.")
    if days or forever:
        with_database(lambda database: retention.keep_for(database, site, days, OPERATOR))
    print(with_database(lambda database: retention.days_kept(database, site)) or "forever")
