"""The page, in a real browser."""
import contextlib

import pytest
from selenium.webdriver.common.keys import Keys

from support import messages as m
from support.browser import Browser
from support.system import make_dir, wait_until
from support.web import Web

MARKUP = "<img src=x onerror=window.ran=1></code><b>&amp;"
SQL = "tbody code"


@pytest.fixture(scope="module")
def browser(scratch):
    with contextlib.closing(Browser(make_dir(scratch, "profile-"))) as browser:
        yield browser


def test_queries_are_sorted_searched_and_opened(browser, make_pooler, pg):
    web = Web(make_pooler, server=pg, auto_prepare="always", auto_prepare_threshold=0)
    browser.open(web)
    browser.wait_for("#rows", "No queries yet")
    with web.pooler.wire(application_name="checkout") as client:
        for sql in ["select pg_sleep(0.01)", "select 1 / 0", "select 2 / 0", *["select 'private' || 'x'"] * 5]:
            client.query(sql)
    browser.click("#tab-pools")
    browser.click("#tab-queries")
    wait_until(lambda: browser.texts(SQL) == [row["query"] for row in web.report("queries")])

    by_calls = ["select $1 || $2", "select $1 / $2", "select pg_sleep($1)"]
    for expected, direction in [(by_calls, "descending"), (by_calls[::-1], "ascending")]:
        browser.click("th [data-focus=calls]")
        wait_until(lambda: (browser.texts(SQL), browser.texts(f"[aria-sort={direction}]")) == (expected, ["Calls"]))
    browser.click("[data-recent=recent_]")
    browser.wait_for("th [data-focus=recent_calls]", "Calls")
    browser.find("#search").send_keys("$1 / ")
    wait_until(lambda: browser.texts(SQL) == ["select $1 / $2"])

    browser.click("tbody tr")
    browser.wait_for("#detail pre", "select $1 / $2")
    assert {"22012" "2", "checkout" "2"} <= set(browser.texts("#detail .share"))
    assert {"Calls" "2", "Errors" "2"} <= set(browser.texts("#detail .tiles > div"))
    bars = browser.script("return [...document.querySelectorAll('[aria-label=\"Calls by latency\"] > div')]"
                          ".map(bar => parseInt(bar.title.split(': ')[1]))")
    assert sum(bars) == 2 and len(browser.texts("#detail .chart")) == 3
    browser.click("[data-focus=close]")
    wait_until(lambda: not browser.texts("#detail"))

    with web.pooler.wire() as client:
        wait_until(lambda: client.value("select 'private' || 'x'")
                   and web.report("queries", search="||")[0]["prepared_calls"])
    browser.find("#search").send_keys(Keys.BACKSPACE * 2, "||")
    wait_until(lambda: browser.texts(SQL) == ["select $1 || $2"])
    browser.click("tbody tr")
    browser.wait_for("#detail .badge", "prepared")

    loaded = browser.script("return performance.getEntriesByType('resource').map(entry => new URL(entry.name).host)")
    assert set(loaded) == {web.address} and not browser.complaints()
    assert "private" not in browser.driver.page_source
    web.pooler.stop()
    browser.click("#tab-pools")
    browser.wait_for("#problem", "No answer from the pooler")


def test_waiters_pins_and_overflows_show_and_markup_stays_text(browser, db, make_pooler, cleanup):
    db.sql("create table t (n int)")
    web = Web(make_pooler, default_pool_size=2, session_state="pin")
    pinned, nested, waiting = (cleanup.enter_context(web.pooler.wire(application_name=MARKUP)) for _ in range(3))
    pinned.query("create temp table scratch (n int)")
    pinned.query(f'select 1 as "{MARKUP}{"w" * 300}"')
    for sql in ["begin", *["savepoint s", "insert into t values (1)"] * 65]:
        nested.query(sql)
    waiting.send(m.query("select 1"))
    web.pooler.wait_for_pool(cl_waiting=1)
    pin = next(row["pinned"] for row in web.report("activity") if row["pinned"])
    marked, = web.report("queries", search="wwww")

    browser.open(web)
    for fragment, selector, texts in [
            ("queries", "tbody", [MARKUP, "subtransaction overflow"]),
            ("pools", "tbody tr:first-child", [db.dbname, "waiting ", MARKUP, "2 of 2"]),
            ("activity", "tbody", [pin, "65 overflow", "idle in transaction", MARKUP]),
            (f"queries?database={db.dbname}&user=app&fingerprint={marked['fingerprint']}", "#detail", [MARKUP])]:
        browser.script("location.hash = arguments[0]", fragment)
        for text in texts:
            browser.wait_for(selector, text)
        assert browser.script("return [document.querySelectorAll('main img, main b').length, window.ran]") == [0, None]
        for width in (1440, 800, 360):
            browser.resize(width, 800)
            assert browser.script("return document.documentElement.scrollWidth") <= width, (fragment, width)
    assert not browser.complaints()
