"""The console in Chromium, with a real server behind it."""

import shutil
import subprocess
import sys
from datetime import timedelta
from urllib.parse import urlencode

import pytest
from playwright.async_api import async_playwright, expect

from mimawari.access.accounts import Roster
from mimawari.patrol import backtest, surge
from mimawari.policy.site import Policy
from mimawari.privacy import holds
from mimawari.store import tables
from tests.desk import POLICY, Desk
from tests.newsroom import ABUSE, about, article, comment, eventually

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
expect.set_options(timeout=30_000)


@pytest.fixture
async def page():
    """Fails the test on any script error, dialog or breach of the content security policy."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        subprocess.run([sys.executable, "-m", "playwright", "install", "chromium"], check=True)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program, args=QUIET)
        page, faults = await browser.new_page(locale="en-GB"), []
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        yield page
        await browser.close()
    assert faults == []


@pytest.fixture
async def desk(site):
    desk = Desk(site.database)
    await desk.go_live(POLICY + "second_review_rate = 0")
    return desk


@pytest.fixture
def sign_in(page, site, settings, start_server):
    async def by_keyboard(name="one", role="reviewer", on="news"):
        password, url = await Roster(site.database).add(name, on, role), start_server(settings).url
        await page.goto(url)
        await expect(page.locator("[name=name]")).to_be_focused()
        await page.keyboard.type(name)
        await page.keyboard.press("Tab")
        await page.keyboard.type(password)
        await go(page, "Enter")
        return url

    return by_keyboard


async def go(page, key):
    async with page.expect_navigation():
        await page.keyboard.press(key)


async def press(page, key, status):
    await page.keyboard.press(key)
    await expect(page.locator("#status")).to_contain_text(status)


def on_screen(page):
    return page.locator(".comment:visible")


async def test_by_keyboard_alone_a_reverted_hide_reaches_the_topic(page, site, settings, start_worker, sign_in):
    start_worker(settings)
    await site.send(comment(text=ABUSE))
    await site.settle()
    assert (await site.current())["c1"]["action"] == "hide"

    await sign_in()
    await go(page, "2")
    await expect(on_screen(page)).to_have_text(ABUSE)
    await expect(on_screen(page).locator("mark").first).to_be_visible()
    await press(page, "a", "Allowed")
    await site.settle()
    decision = (await site.current())["c1"]
    assert (decision["seq"], decision["action"], decision["source"]) == (2, "allow", "patrol")


async def test_each_act_is_one_key_and_the_next_item_is_there_already(page, desk, sign_in):
    for name in "abcdef":
        await desk.send(comment(name, f"abuse {name}"))
    await sign_in()
    await go(page, "r")

    held_up = []
    await page.route("**/review/act*", lambda route: held_up.append(route), times=1)
    await page.keyboard.press("h")
    await expect(on_screen(page)).to_have_text("abuse b")
    await (await eventually(lambda: held_up))[0].continue_()
    await press(page, "4", "Hidden b")
    await press(page, "s", "Skipped c")
    await page.route("**/review/act*", lambda route: held_up.append(route), times=1)
    await page.keyboard.press("u")
    await page.keyboard.press("h")  # Too soon: the screen still shows another comment.
    await eventually(lambda: held_up[1:])
    await held_up[1].continue_()
    await expect(page.locator("#status")).to_contain_text("Undone c")
    await press(page, "a", "Allowed c")
    await press(page, "u", "Undone c")
    await expect(on_screen(page)).to_have_text("abuse c")

    await page.keyboard.press("e")
    await page.keyboard.type("has 1 slur, as u see")
    await press(page, "Enter", "Escalated c")
    standing = [(row.comment_id, row.action, row.reasons) for row in await desk.rows(tables.verdicts) if not row.undone]
    assert standing == [("a", "hide", "toxicity"), ("b", "hide", "hate"), ("c", "escalate", "")]
    assert [row.note for row in await desk.rows(tables.requests)] == ["has 1 slur, as u see"]


async def test_keys_do_nothing_in_composition_with_a_modifier_or_held_down(page, desk, sign_in):
    await desk.send(comment(text="abuse"))
    await sign_in()
    await go(page, "r")
    for how in ({"isComposing": True}, {"keyCode": 229}, {"ctrlKey": True}, {"repeat": True}):
        await page.dispatch_event("body", "keydown", {"key": "h"} | how)

    await page.keyboard.press("e")
    ime = await page.context.new_cdp_session(page)
    await ime.send("Input.imeSetComposition", {"text": "はあ", "selectionStart": 2, "selectionEnd": 2})
    await page.keyboard.press("Escape")  # It is the input method's, so the note stays open.
    await expect(page.locator("[name=note]")).to_be_focused()
    await ime.send("Input.insertText", {"text": "はあ"})
    await page.keyboard.press("Escape")
    await press(page, "a", "Allowed")
    assert [row.action for row in await desk.rows(tables.verdicts)] == ["allow"]


async def test_a_verdict_that_fails_says_so_and_the_comment_returns(page, desk, sign_in):
    await desk.send(comment(text="abuse first"))
    await sign_in()
    await go(page, "r")
    await page.route("**/review/act*", lambda route: route.abort(), times=1)
    await page.keyboard.press("a")
    await expect(page.locator("#alerts")).to_contain_text("did not confirm")
    await expect(on_screen(page)).to_have_text("abuse first")

    await page.reload()
    await desk.send(comment(text="abuse second", revision=2))
    await page.keyboard.press("a")
    await expect(page.locator("#alerts")).to_contain_text("Not saved")
    await expect(on_screen(page)).to_have_text("abuse second")
    assert await desk.rows(tables.verdicts) == []


async def test_a_comment_that_changes_under_a_note_does_not_turn_the_note_into_verdicts(page, desk, sign_in):
    await desk.send(comment("a", "abuse a"), comment("b", "abuse b"))
    await page.clock.install()
    await sign_in()
    await go(page, "r")
    await page.keyboard.press("e")
    await desk.send(comment("a", "abuse edited", revision=2))
    await page.clock.fast_forward(21_000)
    await expect(page.locator(".card")).to_have_count(3)
    await page.clock.fast_forward(2000)
    await page.keyboard.type("harassment")
    await page.keyboard.press("Enter")
    await expect(page.locator("#alerts")).to_contain_text("Not saved")
    assert await desk.rows(tables.verdicts) == []


async def test_severe_text_is_blurred_until_asked_for(page, desk, sign_in):
    await desk.send(comment("a", "abuse a"), comment("b", "abuse b"))
    url = await sign_in()
    await page.goto(f"{url}/account")
    await page.get_by_label("Blur severe text").check()
    await page.get_by_role("button", name="Save").click()
    await page.goto(f"{url}/review")
    await expect(on_screen(page)).not_to_have_css("filter", "none")
    await page.keyboard.press("v")
    await expect(on_screen(page)).to_have_css("filter", "none")
    await press(page, "h", "Hidden")
    await expect(on_screen(page)).not_to_have_css("filter", "none")


async def test_markup_shows_as_text_on_every_page(page, desk, sign_in):
    x = """"'></textarea></title><i id=planted>&amp;{{7*7}}"""
    ids = {"site": x, "article_id": x}
    await desk.send(article(title=x, body=x, **ids), comment("parent", f"fine {x}", author_id=x, **ids))
    for revision in (1, 2):
        await desk.send(comment(x, f"abuse {x}", revision=revision, parent_id="parent", author_id=x, **ids))
    await desk.send(about("report", x, site=x, reason=x, reporter_id=x), about("appeal", x, site=x, note=x))
    await surge.add_terms(desk.database, x, x, [x + "!"], "review", timedelta(hours=1))
    await surge.set_surge(desk.database, x, x, timedelta(hours=1))
    edited = Policy(0, block_phrases=(x,), clauses={"toxicity": {"en": x}})
    draft = await backtest.begin(desk.database, x, x, "default", edited)
    await desk.catch_up()
    await backtest.publish(desk.database, x, draft, x)
    await holds.place(desk.database, x, x, x, x)
    url = await sign_in(x, "admin", x)

    for path, query in [
        *((path, {}) for path in ("/", "/dashboard", "/policy", "/surge", "/audit", "/privacy", "/staff", "/account")),
        ("/report/document", {"from": "2026-01-01", "to": "2126-01-01"}),
        ("/threads/one", {"article": x}),
        ("/policy/draft", {"id": draft}),
        ("/search", {"q": "abuse", "author": x}),
        ("/comment", {"id": x, "deed": x}),
        ("/bulk", {"id": x, "by": "author"}),
        ("/review", {"article": x}),
    ]:
        assert (await page.goto(f"{url}{path}?{urlencode(query)}")).ok
        assert x in await page.inner_text("main"), path
        assert await page.locator("#planted").count() == 0, path
    await page.keyboard.press("e")
    await page.keyboard.type(x)
    await press(page, "Enter", x)
    await expect(page.locator(".card:visible")).to_contain_text("Escalation")
    assert await page.locator("#planted").count() == 0
