"""The page, in a real browser."""
import contextlib
import signal
import time

import pytest
from selenium.webdriver.common.keys import Keys

from support import messages as m
from support.browser import Browser
from support.client import HOLD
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
        browser.click("th [data-column=calls]")
        wait_until(lambda: (browser.texts(SQL), browser.texts(f"[aria-sort={direction}]")) == (expected, ["Calls"]))
    browser.click("[data-recent=recent_]")
    browser.wait_for("th [data-column=recent_calls]", "Calls")
    browser.find("#search").send_keys("$1 / ")
    wait_until(lambda: browser.texts(SQL) == ["select $1 / $2"])

    browser.click("tbody tr")
    browser.wait_for("#detail pre", "select $1 / $2")
    assert {"22012" "2", "checkout" "2"} <= set(browser.texts("#detail .share"))
    assert {"Calls" "2", "Errors" "2"} <= set(browser.texts("#detail .tiles > div"))
    bars = browser.script("return [...document.querySelectorAll('[aria-label=\"Calls by latency\"] > div')]"
                          ".map(bar => parseInt(bar.title.split(': ')[1]))")
    assert sum(bars) == 2 and len(browser.texts("#detail .chart")) == 3
    browser.click("#detail h2 a")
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


FOCUSED_ROW = "return document.activeElement.closest('tr')?.dataset.key"


def wait_for_refresh(browser):
    fetched = "return performance.getEntriesByType('resource').filter(entry => entry.name.includes('api/state')).length"
    before = browser.script(fetched)
    wait_until(lambda: browser.script(fetched) > before, "the page has refreshed")


def test_blockers_findings_plans_and_rules(browser, db, make_pooler, wire):
    db.sql("create table t (n int primary key)")
    web = Web(make_pooler, default_pool_size=1, admin_users="postgres,app", rules={"slow": "user=nobody timeout=1"})
    holder, waiters = wire(web.pooler), [wire(web.pooler) for _ in range(3)]
    holder.run("select * from t where n = 1", HOLD)
    pid = holder.value("select pg_backend_pid()")
    for waiter in waiters:
        waiter.send(m.query("select 2"))
    browser.open(web, "#blockers")
    browser.wait_for("#findings", "KILL_CLIENT")
    first = browser.texts("tbody tr")[0]
    assert pid in first and "127.0.0.1:" in first and len(browser.texts("tbody tr")) == 4

    # The focus stays on its own row, although all have the same link.
    browser.script("document.querySelectorAll('tbody a')[1].focus()")
    row = browser.script(FOCUSED_ROW)
    wait_for_refresh(browser)
    assert browser.script(FOCUSED_ROW) == row
    browser.driver.switch_to.active_element.send_keys(Keys.SHIFT, Keys.TAB)
    assert browser.script(FOCUSED_ROW) not in (row, None)

    holder.run("commit")
    browser.click("#tab-rules")
    browser.wait_for("tbody", "user=nobody timeout=1")
    browser.script("location.hash = '#queries?search=from+t'")
    wait_until(lambda: len(browser.texts(SQL)) == 1 and "from t" in browser.texts(SQL)[0])
    browser.click("tbody tr")
    browser.wait_for("#detail", "Ask the server")
    browser.click("[data-action=plan]")
    browser.wait_for("#detail .plan", "(n = $1)")
    web.pooler.console(browser.texts("#command")[0])
    assert len(web.pooler.console("SHOW RULES")) == 2 and not browser.complaints()


def test_the_address_keeps_the_choices_and_focus_follows_the_detail(browser, make_pooler, pg):
    web = Web(make_pooler, server=pg)
    web.pooler.sql('select 1 as "Заказы", 2 as שלום, 3')
    browser.open(web)
    browser.click("[data-recent=recent_]")
    browser.click("th [data-column=recent_calls]")
    browser.find("#search").send_keys("заказы")
    wait_until(lambda: "search=" in browser.driver.current_url)
    browser.driver.refresh()
    wait_until(lambda: browser.texts("[aria-sort]") == ["Calls"]
               and browser.texts("#period [aria-pressed=true]") == ["Last 5 min"])
    assert browser.find("#search").get_attribute("value") == "заказы"
    lefts = browser.script("return [...document.querySelectorAll('tbody code > *')]"
                           ".map(node => node.getBoundingClientRect().left)")
    assert lefts == sorted(lefts)

    browser.click("tbody tr")
    browser.wait_for("#detail h3", "Last 5 min")
    assert browser.script("return document.activeElement.textContent") == "Close"
    browser.driver.switch_to.active_element.send_keys(Keys.ESCAPE)
    wait_until(lambda: not browser.texts("#detail") and browser.script(FOCUSED_ROW))

    browser.script("location.hash = '#queries?database=x&user=y&fingerprint=0123456789abcdef)'")
    browser.wait_for("#stray", "list of queries")
    wait_until(lambda: browser.texts(SQL))
    assert not browser.texts("#problem") and not web.report("queries", search="202")


def test_the_page_says_when_its_figures_are_not_live(browser, make_pooler, pg):
    web = Web(make_pooler, server=pg)
    web.pooler.sql("select 1")
    browser.open(web)
    browser.script("getSelection().selectAllChildren(document.querySelector('tbody code'))")
    browser.wait_for("#live", "Held")
    browser.script("getSelection().removeAllRanges()")
    web.pooler.signal(signal.SIGSTOP)
    try:
        browser.wait_for("#live", "No answer")
        browser.click("#tab-pools")
        wait_until(lambda: not browser.texts("tbody"))
    finally:
        web.pooler.signal(signal.SIGCONT)
    browser.wait_for("#live", "Live")
    web.pooler.stop()
    web.pooler.start()
    browser.wait_for("#problem", "The pooler restarted")


def test_a_changed_password_stops_the_page_and_asks_again(browser, make_pooler, pg):
    web = Web(make_pooler, server=pg)
    browser.open(web)
    browser.script("document.querySelector('#live').click()")
    browser.wait_for("#live", "Frozen")
    web.pooler.auth["app"] = "another"
    web.pooler.reload()
    browser.click("#tab-pools")
    browser.wait_for("#problem", "Log in again")
    failures = web.pooler.log().count("HTTP password authentication failed")
    browser.click("#tab-queries")
    time.sleep(2.5)  # longer than the page waits between two refreshes
    assert web.pooler.log().count("HTTP password authentication failed") == failures <= 2
    assert web.get("/api/pools", "app", "another").status == 200
    web.pooler.auth["app"] = web.pooler.passwords["app"]
    web.pooler.reload()
    browser.click("[data-action=login]")
    browser.wait_for("#live", "Live")
