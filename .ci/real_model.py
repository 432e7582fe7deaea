"""Extracts from each ready schema's sample with SmolLM2-135M, which is downloaded if need be."""

import json
import os
import subprocess
import sys
import tempfile


def extract(schema: str, *flags: str) -> bytes:
    command = [sys.argv[1], "extract", "--model", "smollm2-135m", "--schema", schema, f"grammars/{schema}/sample.txt"]
    line = subprocess.run([*command, *flags], stdout=subprocess.PIPE, check=False).stdout
    print(line.decode(), end="")
    return line


with tempfile.TemporaryDirectory() as os.environ["FORMWORK_CACHE"]:
    contact = extract("contact")
    assert json.loads(contact)["value"]["email"] == "marta.quintero@alderfinch.example"
    assert extract("contact", "--no-cache", "--no-drafts", "--threads", "1") == contact
    assert extract("contact") == contact
    # A model this small is in doubt about an invoice, so the kernel's rounding decides whether it gets one.
    invoice = json.loads(extract("invoice"))
    assert invoice["value"]["line_items"] if invoice["ok"] else invoice["error"]["reason"] == "validation_failed"
    assert "bicycle" in json.loads(extract("metadata"))["value"]["title"].lower()
