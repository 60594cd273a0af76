"""Who gets in, and to what."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest
from fastapi.routing import iter_route_contexts

from mimawari.access.accounts import Roster
from mimawari.errors import Rebuff
from mimawari.events.scores import OPINION_BYTES
from mimawari.events.signals import Signal, Signals
from mimawari.patrol import backtest, surge
from mimawari.policy.site import Policy
from mimawari.privacy import holds
from mimawari.settings import Settings
from mimawari.store import feedback, registry, rollouts, tables
from mimawari.watch import threads
from tests.console import Console, seen
from tests.desk import staff
from tests.newsroom import article, comment, mimawari
from tests.provider import Provider

PUBLIC = {"/sign-in", "/oidc", "/oidc/callback", "/healthz", "/readyz", "/metrics", "/docs", "/openapi.json"}
ROLES = ("reviewer", "lead", "admin")


@pytest.fixture
async def routes(console):
    """Each route, with the role that it needs and a request about the site `news` that would succeed."""
    await console.send(article(title="secret"), *(comment(f"c{n}", "rude secret", author_id="u1") for n in range(4)))
    await surge.add_terms(console.database, "news", "lead", ["secret term"], "review", timedelta(hours=1))
    await Roster(console.database).add("secret-member", "news", "reviewer")
    base = (await console.clerk.policy("news")).name
    draft = await backtest.begin(console.database, "news", "lead", base, Policy(0))
    deed = await console.rule(staff("reviewer"), "hide", "c3", method="bulk")
    await threads.observe(
        console.database, [Signals("news", "a1", [Signal("c0", None, 1, 0, 0, bytes(OPINION_BYTES))])]
    )
    await holds.place(console.database, "news", "c0", "secret case", "admin")
    await feedback.save(console.database, "news", None, "secret", {})
    await console.catch_up()
    member, passwords = {"name": "secret-member"}, {"current": "x", "new": "y", "again": "y"}
    numbers = "max_links", "audit_rate", "second_review_rate", "new_verdicts", "daily_questions"
    await rollouts.put_live(console.database, "news", await registry.add(console.database, (b"", b""), "news"), "lead")
    braked = "news", "m1", base, datetime.now(UTC), 0.01, 50, 50, datetime.now(UTC), None
    await console.database.write(tables.regimes.delete())
    await console.database.write(tables.regimes.insert().values(braked))
    return {
        ("GET", "/"): ("reviewer", {}),
        ("GET", "/review"): ("reviewer", {}),
        ("POST", "/review/act"): ("reviewer", {"act": "hide", "seen": seen("c0")}),
        ("GET", "/comment"): ("reviewer", {"id": "c0"}),
        ("POST", "/comment/act"): ("reviewer", {"act": "hide", "seen": seen("c1")}),
        ("GET", "/search"): ("reviewer", {"q": "rude"}),
        ("GET", "/bulk"): ("reviewer", {"id": "c0", "by": "author"}),
        ("POST", "/bulk"): ("reviewer", {"action": "hide", "seen": seen("c2")}),
        ("GET", "/bulk/done"): ("reviewer", {"done": 1, "left": 0}),
        ("POST", "/undo"): ("reviewer", {"deed": deed.id}),
        ("GET", "/threads"): ("reviewer", {}),
        ("GET", "/threads/one"): ("reviewer", {"article": "a1"}),
        ("POST", "/threads/section"): ("lead", {"article": "a1", "state": "held"}),
        ("GET", "/dashboard"): ("lead", {}),
        ("GET", "/learning"): ("lead", {}),
        ("POST", "/learning/move"): ("lead", {"to": "rollback", "live": 2}),
        ("POST", "/learning/train"): ("lead", {}),
        ("POST", "/learning/release"): ("lead", {}),
        ("GET", "/policy"): ("lead", {}),
        ("POST", "/policy/draft"): ("lead", {"base": base} | dict.fromkeys(numbers, 1)),
        ("GET", "/policy/draft"): ("lead", {"id": draft}),
        ("POST", "/policy/publish"): ("lead", {"id": draft}),
        ("POST", "/policy/rollback"): ("lead", {"base": Policy(2).name, "version": 1}),
        ("GET", "/surge"): ("lead", {}),
        ("POST", "/surge/mode"): ("lead", {"hours": 1}),
        ("POST", "/surge/terms"): ("lead", {"phrases": "x", "action": "review", "hours": 1}),
        ("POST", "/surge/terms/end"): ("lead", {"term": 1}),
        ("GET", "/audit"): ("lead", {}),
        ("GET", "/audit.csv"): ("lead", {}),
        ("GET", "/verdicts.csv"): ("lead", {}),
        ("GET", "/feedback.csv"): ("lead", {}),
        ("GET", "/report"): ("lead", {}),
        ("GET", "/report/document"): ("lead", {"from": "2026-01-01", "to": "2126-01-01"}),
        ("GET", "/privacy"): ("admin", {}),
        ("POST", "/privacy/retention"): ("admin", {"days": 90, "sure": "on"}),
        ("POST", "/privacy/holds"): ("admin", {"id": "c1", "reference": "x"}),
        ("POST", "/privacy/holds/read"): ("admin", {"id": "c0"}),
        ("POST", "/privacy/holds/release"): ("admin", {"id": "c0", "sure": "on"}),
        ("POST", "/privacy/erase"): ("admin", {"what": "author", "id": "u1", "sure": "on"}),
        ("GET", "/staff"): ("admin", {}),
        ("POST", "/staff/add"): ("admin", {"name": "new", "role": "lead"}),
        ("POST", "/staff/role"): ("admin", member | {"role": "lead"}),
        ("POST", "/staff/reset"): ("admin", member),
        ("POST", "/staff/sign-out"): ("admin", member),
        ("GET", "/account"): (None, {}),
        ("POST", "/account/preferences"): (None, {}),
        ("POST", "/account/password"): (None, passwords),
        ("POST", "/account/sign-out-elsewhere"): (None, {}),
        ("POST", "/sign-out"): (None, {}),
    }


async def call(client, route, fields, site="news"):
    (method, path), query = route, {"site": site} if site else {}
    return await (client.get(path, params=query | fields) if method == "GET" else client.submit(path, query, **fields))


async def news_rows(console):
    return {
        name: [r for r in rows if getattr(r, "site", None) == "news"]
        for name, rows in (await console.everything()).items()
    }


async def test_the_walk_covers_every_route(console, routes):
    served = {(method, each.path) for each in iter_route_contexts(console.app.routes) for method in each.methods or ()}
    assert {route for route in served if route[1] not in PUBLIC and not route[1].startswith(("/v1", "/$"))} == set(
        routes
    )


async def test_each_route_serves_its_role(console, routes):
    clients = {role: await console.member(role, role) for role in ROLES}
    for route, (role, fields) in routes.items():
        if role:
            response = await call(clients[role], route, fields)
            assert response.status_code in (200, 303), (route, response.text)
            assert "sign-in" not in response.headers.get("location", "")
            assert "default-src 'none'" in response.headers["content-security-policy"]
            assert response.headers["cache-control"] == "no-store"


async def test_a_stranger_is_sent_to_sign_in(console, routes):
    stranger, before = console.stranger(), await console.everything()
    stranger.cookies["mimawari-session"] = "made-up"
    for route, (_, fields) in routes.items():
        response = await call(stranger, route, fields)
        assert (response.status_code, response.headers["location"][:8], response.text) == (303, "/sign-in", ""), route
    assert await console.everything() == before


async def test_a_lower_role_is_refused(console, routes):
    clients = {role: await console.member(role, role) for role in ROLES[:2]}
    await Roster(console.database).grant("reviewer", "other", "admin")  # That counts for nothing here.
    before = await news_rows(console)
    for route, (role, fields) in routes.items():
        for lower in ROLES[: ROLES.index(role)] if role else ():
            assert (await call(clients[lower], route, fields)).status_code == 403, (route, lower)
    assert await news_rows(console) == before


async def test_another_sites_admin_sees_and_changes_nothing(console, routes):
    outsider = await console.member("outsider", "admin", "other")
    before, accounts = await news_rows(console), await console.rows(tables.accounts)
    for route, (role, fields) in routes.items():
        if role:
            assert (await call(outsider, route, fields)).status_code == 403, route
            for site in (None, "other"):
                assert "secret" not in (await call(outsider, route, fields, site)).text, route
    assert await news_rows(console) == before
    assert set(accounts) <= set(await console.rows(tables.accounts))


async def test_a_form_without_its_token_or_from_another_site_is_refused(console, routes):
    admin, other = await console.member("admin", "admin"), await console.member("other")
    before, token = await console.everything(), admin.csrf
    for admin.csrf, admin.headers["sec-fetch-site"] in [("", "none"), (other.csrf, "none"), (token, "same-site")]:
        for route, (_, fields) in [*routes.items(), (("POST", "/sign-in"), (None, {"name": "admin"}))]:
            if route[0] == "POST":
                assert (await call(admin, route, fields)).status_code == 403, route
    assert await console.everything() == before


async def test_no_request_is_a_server_error(console, routes):
    admin = await console.member("admin", "admin")
    for route, (role, fields) in routes.items():
        for name in [*fields, "before"] if role else ():
            for value in (
                "",
                "\0",
                "9" * 30,
                "-1",
                '["news",[["\\u0000",1,0]]]',
                '["news",[]]',
                "あ" * 300,
                '["news",[["c",1,0,' + "[" * 9000,
            ):
                assert (await call(admin, route, fields | {name: value})).status_code < 500, (route, name, value)
    assert (await admin.submit("/policy/draft", block_phrases="x" * 1_100_000)).status_code == 413


async def test_before_any_account_exists_no_one_gets_in(console):
    stranger = console.stranger()
    assert 'name="password"' in (await stranger.get("/", follow_redirects=True)).text
    for name in ("admin", ""):
        assert (await stranger.sign_in(name, name)).status_code == 401


async def test_the_first_account_is_made_on_the_command_line(console):
    url = console.station.settings.database()
    made = mimawari("accounts", "add", "Chief", "--role", "admin", "--every-site", MIMAWARI_DATABASE_URL=url)
    client = console.stranger(url="https://console.test")
    response = await client.sign_in(" ＣＨＩＥＦ ", made.stdout.strip(), next="//elsewhere.test")
    assert response.headers["location"] == "/"
    assert {"HttpOnly", "Secure", "SameSite=lax"} <= set(response.headers["set-cookie"].split("; "))
    await console.send(comment(text="rude", site="later"))
    assert (await client.get("/staff", params={"site": "later"})).status_code == 200
    stored = repr(await console.everything())
    assert "$argon2id$" in stored
    assert made.stdout.strip() not in stored
    assert client.cookies["__Host-mimawari-session"] not in stored


async def test_guessing_is_throttled_without_locking_the_owner_out(console):
    owner = await console.member("owner")
    guesses = await asyncio.gather(*(console.stranger("192.0.2.9").sign_in("owner", "guess") for _ in range(35)))
    assert sorted(each.status_code for each in guesses) == [401] * 5 + [429] * 30
    assert (await console.stranger("192.0.2.9").sign_in("owner", owner.password)).status_code == 429
    assert (await console.stranger().sign_in("owner", owner.password)).status_code == 303
    await console.database.write(tables.throttles.update().values(until=datetime.now(UTC)))
    assert (await console.stranger("192.0.2.9").sign_in("owner", owner.password)).status_code == 303


@pytest.mark.parametrize(("column", "hours"), [("created_at", 12.1), ("used_at", 2.1)])
async def test_a_session_expires(console, column, hours):
    client = await console.member("one")
    await console.database.write(tables.sessions.update().values({column: datetime.now(UTC) - timedelta(hours=hours)}))
    assert not await client.is_signed_in()


@pytest.mark.parametrize("path", ["/staff/sign-out", "/staff/reset", "/staff/role"])
async def test_an_admin_revokes_sessions(console, path):
    admin, client = await console.member("admin", "admin"), await console.member("one")
    await admin.submit(path, name="one")
    assert not await client.is_signed_in()
    assert ((await client.sign_in("one", client.password)).status_code == 303) == (path == "/staff/sign-out")


async def test_signing_out_or_a_new_password_ends_sessions(console):
    here, there, new = await console.member("one"), console.stranger(), "a longer passphrase"
    await there.sign_in("one", here.password)
    assert (
        await here.submit("/account/password", current=here.password, new="short", again="short")
    ).status_code == 400
    await here.submit("/account/password", current=here.password, new=new, again=new)
    assert (await here.is_signed_in(), await there.is_signed_in()) == (True, False)
    await there.sign_in("one", new)
    token = there.cookies["mimawari-session"]
    await there.submit("/sign-out")
    there.cookies["mimawari-session"] = token
    assert not await there.is_signed_in()


async def test_an_admin_cannot_take_over_an_account_that_reaches_further(console):
    admin, shared = await console.member("admin", "admin"), await console.member("shared")
    await Roster(console.database).grant("shared", "other", "admin")
    assert (await admin.submit("/staff/reset", name="shared")).status_code == 400
    assert (await admin.submit("/staff/add", name="shared", role="lead")).status_code == 400
    assert await shared.is_signed_in()

    await admin.submit("/staff/add", name="issued", role="reviewer")
    with pytest.raises(Rebuff, match="admin still knows"):
        await Roster(console.database).grant("issued", "other", "lead")
    await admin.submit("/staff/role", name="issued")
    assert (await admin.submit("/staff/add", name="issued", role="lead", how="existing")).status_code == 303


async def test_single_sign_on(tmp_path):
    async with Provider() as provider:
        settings = Settings(
            database_url=f"sqlite:///{tmp_path}/db",
            public_url="http://console.test",
            oidc_issuer=provider.issuer,
            oidc_client_id="mimawari",
            oidc_client_secret="secret",
        )
        async with Console(settings) as console:
            await Roster(console.database).add("one@example.com", "news", "reviewer", oidc=True)
            await Roster(console.database).add("local@example.com", "news", "reviewer")

            async def arrive(elsewhere=None, **claims):
                browser, usual = console.stranger(), {"sub": "1", "email": "One@example.com", "email_verified": True}
                there = (await browser.get("/oidc", params={"next": "/search?q=a"})).headers["location"]
                response = await (elsewhere or browser).get(provider.authorize(there, **usual | claims))
                return response.headers.get("location"), await (elsewhere or browser).is_signed_in()

            assert await arrive() == ("/search?q=a", True)
            bystander = console.stranger()
            await bystander.get("/oidc")
            for wrong in [
                *({"elsewhere": bystander}, {"key": provider.new_key()}, {"nonce": "old"}, {"exp": 1}),
                *({"aud": "another"}, {"iss": "http://127.0.0.1:1"}, {"email_verified": False}),
                *({"sub": "the address's next owner"}, {"email": "local@example.com"}, {"email": "nobody@example.com"}),
            ]:
                assert await arrive(**wrong) == (None, False), wrong
            assert (await console.stranger().sign_in("one@example.com", "")).status_code == 401
