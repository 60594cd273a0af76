"""The demo's console, and its sign-in."""

import os
import sys
import webbrowser
from collections.abc import Collection
from contextlib import suppress

from mimawari.access.accounts import Roster
from mimawari.errors import Rebuff
from mimawari.store.database import Database

ACCOUNT = "demo"


async def invitation(database: Database, url: str, sites: Collection[str]) -> str:
    """Make the account admin of these sites, with a new password, and say how to sign in."""
    roster = Roster(database)
    with suppress(Rebuff):  # It is there from an earlier demo.
        await roster.add(ACCOUNT, min(sites), "admin")
    for site in sites:
        await roster.grant(ACCOUNT, site, "admin")
    lines = {"API": f"{url}/docs", "Console": url, "Name": ACCOUNT, "Password": await roster.reset(ACCOUNT)}
    return "".join(f"\n  {label + ':':11}{value}" for label, value in lines.items()) + "\n"


def open_browser(url: str) -> None:
    """Only on a desktop: elsewhere, a browser would take over the terminal."""
    if sys.stdout.isatty() and (
        sys.platform == "darwin" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    ):
        webbrowser.open(url)
