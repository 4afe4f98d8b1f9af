"""The console in Chromium, on a ledger that the shop has filled.

With SCREENSHOTS set to a folder, each page is saved there, to be looked at.
"""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlencode

import pytest

from cli.program import Program
from clients.checkout import SOURCE
from support.database import wait_until
from support.deliveries import NO_WORK, SECRET, deliver, event, signature
from support.editions import installer
from support.jobs import claim, fail, send, states, subscribe
from support.pages import ROOT

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
MARKUP = """</pre>"'><img src=x onerror=alert(1)><script>alert(1)</script>{{7*7}}&amp;?#%20"""
ODD_ID = f"evt_{MARKUP}\u202e"
ODD_EVENT = "/event?" + urlencode({"source": "stripe", "id": ODD_ID})
PAGES = {
    "overview": ("/", "gave up on 1 job"),
    "checks": ("/checks", "1 dead job for"),
    "search": ("/search?q=pi_refunded", "refund.created for re_second"),
    "search-odd": ("/search?" + urlencode({"q": MARKUP[:6]}), MARKUP),
    "search-nothing": ("/search?" + urlencode({"q": MARKUP * 2}), "Nothing was found"),
    "events": ("/events?source=stripe", MARKUP),
    "event": (ODD_EVENT, MARKUP + r"\u202e"),
    "jobs": ("/jobs", MARKUP),
    "consumer": ("/jobs?consumer=wallets", "Retry 2 jobs now"),
    "failing": ("/jobs?consumer=audit&status=failing", MARKUP),
    "rejections": ("/rejections", "The signature did not match"),
    "rejected": ("/rejected?source=stripe", "It was a test event"),
    "missing": ("/event?source=stripe&id=none", "There is no such event"),
}


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium")
    assert chromium, "run scripts/cli setup first"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture(scope="module")
def filled(cluster, template):
    with cluster.database() as admin:
        admin.sql(f"CREATE DATABASE shop TEMPLATE {template}")
    with cluster.database("shop") as db:
        db.sql(f"GRANT CREATE ON SCHEMA public TO {installer(db)}")
        env = {"DATABASE_URL": cluster.dsn("shop", installer(db)), "STRIPE_WEBHOOK_SECRET": SECRET}
        env |= {"PYTHONPATH": SOURCE, "PYTHONDONTWRITEBYTECODE": "1"}
        subprocess.run(
            [sys.executable, ROOT / "examples/shop/traffic.py", "8"], env=env, check=True
        )
        subscribe(db, "audit")
        for copy in (1, 2):
            body = event(ODD_ID, MARKUP, id=MARKUP, copy=copy, long="x" * 400, big=10**30)
            db.sql("SELECT webhook.receive('stripe', %s, %s)", body, signature(body))
        fail(db, *claim(db, consumer="audit"), MARKUP, "1 hour")
        body = event("evt_early", note=MARKUP)
        db.sql("SELECT webhook.receive('stripe', %s, %s)", body, signature(body, "whsec_rotated"))
    return "shop"


@pytest.fixture
def shop(filled, new_database):
    return new_database(f"TEMPLATE {filled}")


@contextmanager
def visit(browser, db, level="admin", width=1200):
    size = {"width": width, "height": 800}
    with (
        Program(db.role(level)).listen("console") as server,
        browser.new_context(base_url=server.url, viewport=size) as context,
    ):
        # Only the overview and the checks can be older than the request.
        wait_until(
            lambda: "Still counting" not in server.get("/").text + server.get("/checks").text
        )
        page, asked = context.new_page(), []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(f"/?token={server.token}")
        assert page.url == f"{server.url}/"
        yield page
        assert all(url.startswith(f"{server.url}/") for url in asked)


def text(page):
    return page.inner_text("main")


def press(page, label):
    """Gives what the console then says that it did, if anything."""
    with page.expect_navigation():
        page.get_by_role("button", name=label).first.click()
    return " ".join(page.get_by_role("status").all_inner_texts())


def follow(page, label):
    with page.expect_navigation():
        page.get_by_role("link", name=label).first.click()


@pytest.mark.parametrize("width", [1200, pytest.param(360, marks=pytest.mark.once)])
def test_every_page_fits_the_screen_and_keeps_markup_as_text(browser, shop, width):
    with visit(browser, shop, width=width) as page:
        for name, (path, expected) in PAGES.items():
            page.goto(path)
            if folder := os.getenv("SCREENSHOTS"):
                page.screenshot(path=f"{folder}/{name}-{width}.png", full_page=True)
            assert expected in text(page), name
            assert page.locator("script, img").count() == 0, name
            assert "\u202e" not in page.content(), name
            assert page.evaluate("document.documentElement.scrollWidth") <= width, name


def test_was_this_payment_credited_is_answered_by_keyboard(browser, shop):
    with visit(browser, shop, "read") as page:
        for payment, answer in {
            " pi_000003 ": 'Done: the work of "mail" and "wallets" has finished.',
            "pi_at_odds": 'Not all done: the work of "wallets" has failed.',
            "pi_bounced": '"mail" has failed.\n"wallets" has handled payment_intent.succeeded.',
            "re_early": 'Not done yet: waiting for "wallets".',
            "pi_forged": "Not recorded: it is only in 3 rejected deliveries.",
        }.items():
            while page.evaluate("document.activeElement.name") != "q":
                page.keyboard.press("Tab")
            page.keyboard.type(payment)
            with page.expect_navigation():
                page.keyboard.press("Enter")
            assert answer in page.inner_text(".verdict")
        page.goto("/jobs?consumer=mail")
        assert page.locator("main button").count() == 0


def test_the_overview_charts_the_day_and_an_event_shows_its_bodies(browser, shop):
    query = """SELECT accepted_24h, duplicates_24h, rejected_24h
               FROM webhook.health WHERE source = 'stripe'"""
    with visit(browser, shop) as page:
        card = page.locator(".card", has=page.get_by_role("link", name="stripe"))
        assert card.locator(".sums b").all_inner_texts() == list(map(str, shop.row(query)))
        assert card.locator("rect.rejected").count() > 0
        assert "payment_intent.created" in card.inner_text()
        follow(page, "stripe")
        follow(page, "evt_</pre>")
        raw = shop.one("SELECT raw FROM webhook.events WHERE event_id = %s", ODD_ID)
        first, second = page.locator("pre").all_text_contents()
        assert json.loads(first) == json.loads(raw) and '\n      "copy": 1' in first
        assert '"copy": 2' in second
        link = page.get_by_role("link", name="Download").get_attribute("href")
        assert page.request.get(link).body() == raw


def test_buttons_say_what_they_will_touch_and_what_they_did(browser, shop):
    paused = "SELECT count(*) FROM webhook.subscriptions WHERE paused"
    with visit(browser, shop) as page:
        follow(page, "mail gave up on 1 job")
        assert press(page, "Cancel the 1 it gave up on") == ""
        assert "cannot be undone" in text(page)
        follow(page, "No, go back")
        assert press(page, "Retry 1 job now") == '"mail" will try 1 job again now.'
        assert list(states(shop, "mail").values()).count("pending") == 1
        press(page, "Pause mail")
        assert shop.one(paused) == 0
        assert (press(page, "Yes, pause"), shop.one(paused)) == (
            'Paused 1 subscription of "mail".',
            1,
        )
        assert (press(page, "Resume"), shop.one(paused)) == ('Resumed 1 subscription of "mail".', 0)

        page.goto("/jobs?consumer=audit")
        follow(page, "See 1 job")
        assert press(page, "Retry this job") == '"audit" will try 1 job again now.'
        press(page, "Cancel it")
        assert press(page, "Yes, cancel 1 job") == 'Cancelled 1 job of "audit".'
        assert states(shop, "audit") == {ODD_ID: "cancelled"}

        page.goto("/search?q=dp_1")
        follow(page, "evt_")
        press(page, "Run it again")
        assert "will happen twice" in text(page)
        assert press(page, "Yes, run it again") == '"wallets" will run 1 job once more.'
        assert "Someone had its job run again" in text(page)

        follow(page, "Rejections")
        assert press(page, "Retry all kept for stripe").startswith("That made no new event.")
        shop.sql("SELECT webhook.add_secret('stripe', 'whsec_rotated')")
        assert press(page, "Retry all kept for stripe") == "Recorded 1 new event."


def test_a_job_that_outlived_its_key_is_retried_only_after_a_warning(browser, db):
    subscribe(db, source=None, max_attempts=1, retry_for_seconds=1)
    send(db, "a")
    fail(db, *claim(db))
    db.sql("SELECT pg_sleep(1.1)")
    with visit(browser, db) as page:
        page.goto("/jobs?consumer=c")
        assert "The ledger left 1 dead job " in press(page, "Retry 1 job now")
        follow(page, "See 1 job")
        press(page, "Retry this job")
        assert "could be made twice" in text(page) and states(db) == {"a": "dead"}
        press(page, "Yes, retry it")
        assert states(db) == {"a": "pending"}


def test_empty_pages_say_what_to_do_and_long_lists_are_paged(browser, bare):
    with visit(browser, bare) as page:
        assert "webhook-ledger add-source" in text(page)
        for path, expected in {
            "/jobs": "No consumer is subscribed",
            "/rejections": "Nothing was turned away",
            "/search": "Paste the id",
        }.items():
            page.goto(path)
            assert expected in text(page)
    bare.sql(
        "SELECT webhook.add_source(s, 'stripe', %s, %s), webhook.subscribe('c', s),"
        " webhook.subscribe(s, s) FROM unnest(%s::text[]) s",
        *(SECRET, NO_WORK, ["stripe", *(f"s{n}" for n in range(29))]),
    )
    send(bare, *map(str, range(30)))
    for n in range(30):
        deliver(bare, event("forged", id="other"), secret="whsec_other")
        deliver(bare, event("forged", id="other"), f"s{n % 29}", "whsec_other")
    with visit(browser, bare) as page:
        for path, (item, total) in {
            "/": (".card h3 a", 30),
            "/?source=S2": (".card h3 a", 10),
            "/jobs": ("tbody tr", 31),
            "/jobs?consumer=c": ("td[data-label=Types]", 30),
            "/jobs?consumer=c&status=waiting": (".card", 30),
            "/events?source=stripe": ("tbody tr", 30),
            "/search?q=pi_1": (".timeline li", 90),
            "/rejections?reason=bad_signature": ("tbody tr", 30),
            "/rejected?source=stripe": (".card", 30),
        }.items():
            page.goto(path)
            counts = [page.locator(item).count()]
            while page.locator("a[rel=next]").count():
                follow(page, "Next")
                counts.append(page.locator(item).count())
            assert sum(counts) == total and max(counts) <= 50, path


def test_only_the_printed_link_lets_anyone_in(db):
    subscribe(db)
    assert "loopback only" in Program(db).fails("console", "--listen", "0.0.0.0:0")
    for level, status in (("read", 403), ("admin", 303)):
        with Program(db.role(level)).listen("console") as server:

            def pause(token, headers=server.cookie, method="POST", server=server):
                form = {"Content-Type": "application/x-www-form-urlencoded"}
                fields = f"action=pause&sure=true&token={token}"
                return server.request(
                    method, f"/act?consumer=c&{fields}", fields, headers | form
                ).status

            for path in (
                "/",
                "/jobs",
                "/body?source=stripe&id=a",
                "/?token=",
                f"/?token={'0' * 32}",
            ):
                assert server.request("GET", path).status == 401
            cookie = server.request("GET", f"/?token={server.token}").headers["set-cookie"]
            assert "HttpOnly" in cookie and "SameSite" in cookie
            assert "default-src 'none'" in server.get("/").headers["content-security-policy"]
            assert (
                'webhook_accepted_24h{source="stripe"} 0' in server.request("GET", "/metrics").text
            )
            for path in ("/", "/metrics"):
                assert (
                    server.request(
                        "GET", path, headers=server.cookie | {"Host": "shop.invalid"}
                    ).status
                    == 403
                )
            assert [pause(""), pause(server.token, {}), pause(server.token, method="GET")] == [
                403,
                401,
                405,
            ]
            assert not db.one("SELECT paused FROM webhook.subscriptions")
            assert pause(server.token) == status
    assert db.one("SELECT paused FROM webhook.subscriptions")


def test_odd_addresses_and_bodies_get_a_page(db):
    deliver(db, b'{"id": "deep", "x": ' + b"[" * 60_000 + b"]" * 60_000 + b"}")
    deliver(db, b'{"id": "large", "x": "\xff' + b"x" * 3_000_000 + b'"}')
    with Program(db.role("read")).listen("console") as server:
        for name in ("deep", "large"):
            page = server.get(f"/event?source=stripe&id={name}")
            assert page.status == 200 and len(page.text) < 200_000
        assert "only the start" in page.text
        for path, status in {
            "/search?q=%00": 400,
            "/search?q=a&until=never": 400,
            "/search?q=large&until=now": 200,
            "/search?q=" + "k" * 1000: 200,
            "/jobs?page=-1": 400,
            "/jobs?consumer=nobody": 200,
            "/jobs?status=odd": 200,
            "/?page=4000000000": 200,
            "/events": 200,
            "/rejected": 200,
            "/event": 404,
            "/body": 404,
            "/nowhere": 404,
        }.items():
            assert server.get(path).status == status, path
