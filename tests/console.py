"""The console, used over HTTP as its pages and its script would."""

import html
import json
import re

from httpx2 import ASGITransport, AsyncClient

from mimawari.access import keys
from mimawari.access.accounts import Roster
from mimawari.web.app import create_app
from mimawari.web.station import Station
from tests.desk import Desk


def values(page, name):
    return [html.unescape(each) for each in re.findall(f'name="{name}" value="([^"]*)"', page)]


def seen(name, seq=1, turn=0, site="news"):
    return json.dumps([site, [[name, seq, turn]]])


class Client(AsyncClient):
    """One browser."""

    def __init__(self, url, transport=None, key=None):
        super().__init__(
            base_url=url, transport=transport, headers={"accept-language": "en"}, trust_env=False, timeout=60
        )
        self.csrf, self.cards = "", {}
        self.headers.update({"authorization": f"Bearer {key}"} if key else {})

    async def sign_in(self, name, password, **query):
        (self.csrf,) = values((await self.get("/sign-in")).text, "csrf")
        response = await self.submit("/sign-in", query, name=name, password=password)
        if response.status_code == 303:
            self.csrf = values((await self.get("/account")).text, "csrf")[0]
        return response

    async def submit(self, path, query=None, /, **fields):
        return await self.post(path, params=query or None, data={"csrf": self.csrf} | fields)

    async def is_signed_in(self):
        return (await self.get("/account")).status_code == 200

    async def open_desk(self, **wish):
        self.cards, self._wish = {}, wish
        self._take((await self.get("/review", params=wish)).text)

    async def act(self, act, **fields):
        """On the first card. Gives what it showed, and the answer."""
        shown = self.cards.pop(next(iter(self.cards))) if act != "renew" else ""
        response = await self.submit("/review/act", self._wish, act=act, seen=shown, have=list(self.cards), **fields)
        answer = response.json()
        self.cards = {name: each for name, each in self.cards.items() if name in answer["held"]}
        self._take(answer["cards"])
        return shown and json.loads(shown), response

    def _take(self, page):
        for card in page.split('<article class="card" data-name="')[1:]:
            self.cards[card.partition('"')[0]] = values(card, "seen")[0]


async def signed_in(client, database, name, role="reviewer", site="news"):
    client.password = await Roster(database).add(name, site, role)
    assert (await client.sign_in(name, client.password)).status_code == 303
    return client


class Console(Desk):
    """A server in this process, with no background work but `catch_up`."""

    def __init__(self, settings, scorer=None):
        self.station = Station(settings, scorer)
        self.app = create_app(self.station)
        super().__init__(self.station.database)

    async def __aenter__(self):
        await self.database.migrate()
        await self.go_live()
        return self

    async def __aexit__(self, *_):
        await self.database.close()

    def stranger(self, address="192.0.2.1", url="http://console.test"):
        return Client(url, ASGITransport(self.app, client=(address, 1)))

    async def member(self, name, role="reviewer", site="news"):
        return await signed_in(self.stranger(), self.database, name, role, site)

    async def caller(self, site, rate=10_000):
        return Client("http://api.test", ASGITransport(self.app), await keys.create(self.database, site, rate))
