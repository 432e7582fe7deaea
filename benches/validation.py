#!/usr/bin/env python3
"""Time `formwork validate` beside its peers, from process start to the last verdict.

Each folder in DATA has schema.json and instances.jsonl, which is repeated to the given size. Formats
are not asserted. Needs jsonschema-cli on PATH, ajv on NODE_PATH, and Python's json_repair and jsonschema.
"""

import argparse
import json
import random
import statistics
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from measure import RELEASE_BINARY, run

AJV = """
const fs = require("fs"), [schema, instances] = process.argv.slice(1);
const validate = new (require("ajv"))({strict: false, validateFormats: false, unicodeRegExp: false})
    .compile(JSON.parse(fs.readFileSync(schema, "utf8")));
const lines = fs.readFileSync(instances, "utf8").split("\\n").filter(Boolean);
console.log(lines.map(line => validate(JSON.parse(line)) ? "VALID" : "wrong").join("\\n"));
"""
REPAIR = """
import json, sys, json_repair, jsonschema
validator = jsonschema.Draft202012Validator(json.load(open(sys.argv[1])))
for line in open(sys.argv[2]):
    print("VALID" if validator.is_valid(json_repair.loads(json.loads(line))) else "wrong")
"""
OURS = [RELEASE_BINARY, "validate", "--ignore-formats", "--schema"]
OUR_MARK = b'"ok": true, "value"'


def best_time(command: Sequence[object], scratch: Path, mark: bytes, count: int) -> float:
    """The best of three runs, each of which must find `count` instances valid."""
    output = scratch / "verdicts"
    seconds = min(run(command, output).seconds for _ in range(3))
    found = output.read_bytes().count(mark)
    assert found == count, f"{command[0]} found {found} of {count} valid"
    return seconds


def documents(task: Path, megabytes: int, scratch: Path) -> float:
    schema, instances, text = task / "schema.json", scratch / "all.jsonl", (task / "instances.jsonl").read_bytes()
    lines = text.splitlines() * max(1, megabytes * 1_000_000 // len(text))
    instances.write_bytes(b"\n".join(lines) + b"\n")
    ours = best_time([*OURS, schema, instances], scratch, OUR_MARK, len(lines))
    ajv = best_time(["node", "-e", AJV, schema, instances], scratch, b"VALID", len(lines))

    # jsonschema-cli takes one file for each instance, so it gets a share, and its time is scaled up.
    share = lines[:5000]
    files = [scratch / f"{number}.json" for number in range(len(share))]
    for file, line in zip(files, share, strict=True):
        file.write_bytes(line)
    command = ["jsonschema-cli", "validate", "--no-assert-format", schema]
    start = best_time([*command, "-i", files[0]], scratch, b"- VALID", 1)
    whole = best_time([*command, *(word for file in files for word in ("-i", file))], scratch, b"- VALID", len(share))
    cli = start + (whole - start) * len(lines) / len(share)

    ratio = min(ajv, cli) / ours
    print(f"| {task.name} | {ours:.3f} s | {ajv:.3f} s | {cli:.3f} s | {ratio:.2f} |", flush=True)
    return ratio


def messy_replies(count: int, scratch: Path) -> None:
    ready, rng = Path(__file__).parent.parent / "grammars/invoice", random.Random(1)
    values = [json.loads(line)["gold"] for line in (ready / "examples.jsonl").read_text("utf-8").splitlines()]

    def reply(value: object) -> str:
        forms = [
            f"```json\n{json.dumps(value, indent=2)}\n```",
            f"Here is the invoice: {json.dumps(value)} Anything else?",
            repr(value),
            json.dumps(value).replace("}]", "},]"),
        ]
        return json.dumps(rng.choice(forms))

    replies, schema = scratch / "replies.jsonl", ready / "schema.json"
    replies.write_text("".join(reply(rng.choice(values)) + "\n" for _ in range(count)))
    ours = best_time([*OURS, schema, "--replies", replies], scratch, OUR_MARK, count)
    python = best_time([sys.executable, "-c", REPAIR, schema, replies], scratch, b"VALID", count)
    print(f"{count} messy replies: formwork {ours:.3f} s, json_repair {python:.2f} s, ratio {python / ours:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--megabytes", type=int, default=30)
    parser.add_argument("--replies", type=int, default=10_000)
    options = parser.parse_args()
    print("| Set | formwork | ajv | jsonschema-cli | Ratio to the faster |\n" + "| --- " * 5 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        tasks = sorted(path.parent for path in options.data.glob("*/instances.jsonl"))
        ratios = [documents(task, options.megabytes, Path(scratch)) for task in tasks]
        print(f"geometric mean of the ratios: {statistics.geometric_mean(ratios):.2f}")
        messy_replies(options.replies, Path(scratch))


if __name__ == "__main__":
    main()
