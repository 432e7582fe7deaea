"""Tests the review page in headless Chromium: review_page.py BINARY. Needs `pip install playwright`."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

HOSTILE = (
    '🥐 </script><img src="http://localhost:9/x" onerror="window.ran=1"><!--<script>window.ran=1</script> \u2028&lt;'
)
LONG_NUMBER = "73400918226450017733.10"


def record(**fields):
    return {"type": "object", "properties": fields, "required": list(fields)}


def make_page(folder, schema, rows):
    page = folder / f"{len(rows)}.html"
    command = [sys.argv[1], "extract", "-m", "tiny", "-s", json.dumps(schema), "--input-format", "jsonl", "--no-cache"]
    run = subprocess.run([*command, "--review", page], input="\n".join(rows), text=True, capture_output=True)
    assert run.returncode == 1, run.stderr
    return page


def rewrite_data(page, change):
    """The tiny model's values are noise, so the test puts in its own."""
    start = '<script type="application/json" class="document">'
    head, *lines = page.read_text().split(start)
    items = change([json.loads(line.removesuffix("</script>\n")) for line in lines])
    page.write_text(head + "".join(start + json.dumps(item).replace("<", "\\u003c") + "</script>\n" for item in items))


def saved(tab):
    with tab.expect_download() as download:
        tab.click("#save")
    return Path(download.value.path()).read_text()


def hostile_text_stays_text(tab, folder):
    rows = [json.dumps({"id": HOSTILE, "text": HOSTILE}), "</script><script>window.ran=1</script>"]
    tab.goto(make_page(folder, record(**{HOSTILE: {"const": HOSTILE}}), rows).as_uri())
    assert "bad_input" in tab.inner_text("#notes")
    tab.click("nav button:nth-child(2)")
    assert tab.text_content("#text") == tab.text_content("#name") == HOSTILE
    assert tab.evaluate("[window.ran, document.images.length]") == [None, 0]
    tab.click("#accept")
    assert json.loads(saved(tab)) == {"id": HOSTILE, "text": HOSTILE, "gold": {HOSTILE: HOSTILE}}


def corrections_keep_their_digits(tab, folder):
    line = record(name={"type": "string"}, price={"type": "number"})
    schema = record(total={"type": "number"}, paid={"type": "boolean"}, lines={"type": "array", "items": line})
    text = f"🥐🥐 Tea 1.50, in all {LONG_NUMBER}"
    rows = [f'{{"id": 9007199254740993, "text": "{text}"}}', '{"id": "b", "text": "Jam"}', "{broken"]
    value = f'{{"total": {LONG_NUMBER}, "paid": false, "lines": [{{"name": "Tea", "price": 1.50}}]}}'
    sources = {"/lines/0/name": [3, 6], "/lines/0/price": [7, 11]}
    solved = {"ok": True, "error": None, "value": value, "sources": sources, "warnings": []}
    failed = {"ok": False, "error": {"reason": "validation_failed", "detail": "no"}, "value": None, "sources": {}}
    page = make_page(folder, schema, rows)
    rewrite_data(page, lambda items: [items[0] | solved, items[1] | failed])
    tab.goto(page.as_uri())
    tab.get_by_label("total").fill("2.00")
    tab.get_by_label("paid").select_option("true")
    tab.click("#accept")
    assert tab.locator("mark").all_text_contents() == ["Tea", "1.50"]
    tab.get_by_role("button", name="Add").click()
    tab.get_by_label("name").last.fill("12")
    tab.get_by_label("price").last.fill("1,2")
    assert tab.inner_text("#save") == "Save 1 checked"
    tab.get_by_label("price").last.fill("0.10")
    gold = value.replace("}]", '}, {"name": "12", "price": 0.10}]')
    assert saved(tab).splitlines() == [
        f'{{"id": 9007199254740993, "text": "{text}", "gold": {gold}}}',
        '{"id": "b", "text": "Jam", "gold": {"total": 2.00, "paid": true, "lines": []}}',
    ]


def ten_thousand_documents_are_sorted_and_filtered(tab, folder):
    text = (Path(__file__).parent.parent / "grammars/invoice/sample.txt").read_text()
    page = make_page(folder, record(paid={"type": "boolean"}), [json.dumps({"text": text})] * 3 + ["{broken"])

    def multiply(items):
        many = [items[0] | {"id": f'"n{number}."', "text": text * 8} for number in range(9_999)]
        many[7_000] |= {"warnings": ["paid: any words"], "doubts": {"/paid": ["no_evidence"]}}
        return [*many, items[-1]]

    rewrite_data(page, multiply)
    tab.goto(page.as_uri())
    assert tab.locator("nav small").all_text_contents()[:3] == ["Failed", "Without evidence", "No warnings"]
    tab.locator("nav button").last.scroll_into_view_if_needed()
    tab.locator("nav button").nth(300).wait_for()
    tab.select_option("#status", "unsupported")
    assert (tab.inner_text("#name"), tab.inner_text("#count")) == ("n7000.", "1 of 10000 documents")
    tab.select_option("#status", "")
    tab.fill("#search", "N9998.")
    assert tab.inner_text("#name") == "n9998."


with sync_playwright() as playwright, tempfile.TemporaryDirectory() as scratch:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    troubles = []
    for test in (
        hostile_text_stays_text,
        corrections_keep_their_digits,
        ten_thousand_documents_are_sorted_and_filtered,
    ):
        tab = browser.new_page()
        tab.on("pageerror", lambda error: troubles.append(error))
        tab.on("request", lambda request: request.url.startswith(("file:", "blob:")) or troubles.append(request.url))
        test(tab, Path(scratch))
        assert not troubles, troubles
        print("ok", test.__name__)
