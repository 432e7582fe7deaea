"""Checks results that SmolLM2-135M is sure of, whatever the kernel's rounding. It is downloaded if need be."""

import json
import os
import subprocess
import sys
import tempfile

INVOICE = "Northgate Paper Supply\nInvoice NP-5083\nDate: 2026-06-17\n\nToner cartridge 64.00\n\nTotal due 64.00 EUR\n"


def extract(schema: str, *arguments: str, status: int = 0) -> bytes:
    command = [sys.argv[1], "extract", "--model", "smollm2-135m", "--schema", schema, *arguments]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    print(done.stdout.decode(), end="")
    assert done.returncode == status
    return done.stdout


with tempfile.TemporaryDirectory() as os.environ["FORMWORK_CACHE"]:
    sample = "grammars/contact/sample.txt"
    contact = extract("contact", sample)
    assert json.loads(contact)["value"]["email"] == "marta.quintero@alderfinch.example"
    assert extract("contact", sample, "--no-cache", "--no-drafts", "--threads", "1") == contact
    assert extract("contact", sample) == contact

    invoice = json.loads(extract("invoice", "--text", INVOICE))["value"]
    head = [invoice[field] for field in ("vendor", "invoice_number", "date", "total")]
    assert head == ["Northgate Paper Supply", "NP-5083", "2026-06-17", 64]
    assert invoice["line_items"][0]["description"].startswith("Toner")

    assert "bicycle" in json.loads(extract("metadata", "grammars/metadata/sample.txt"))["value"]["title"].lower()

    no_address = json.loads(extract("contact", "--text", "Ada King rang, and left no address.", status=1))
    assert no_address["error"]["kind"] == "ungrounded"
