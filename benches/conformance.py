#!/usr/bin/env python3
"""Run public schema collections through the formwork command.

suite FOLDER            the required tests of the JSON Schema Test Suite
maskbench FOLDER IDS    the MaskBench files in FOLDER that the file IDS names
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from measure import RELEASE_BINARY

DRAFTS = {"draft4": "4", "draft7": "7", "draft2019-09": "2019-09", "draft2020-12": "2020-12"}


class Number(float):
    """Keeps the spelling of a number, which a float would round."""

    text: str

    def __new__(cls, text: str) -> "Number":
        number = super().__new__(cls, text)
        number.text = text
        return number


def load(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"), parse_float=Number)


def dump(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)}: {dump(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(dump, value)) + "]"
    return value.text if isinstance(value, Number) else json.dumps(value)


def verdicts(case: dict[str, Any], arguments: list[str], key: str) -> list[bool] | str:
    """One verdict for each of the case's tests, or the reason why the command could not run."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "schema.json").write_text(dump(case["schema"]), encoding="utf-8")
        Path(folder, "tests.jsonl").write_text("".join(dump(test["data"]) + "\n" for test in case["tests"]))
        done = subprocess.run([RELEASE_BINARY.resolve(), *arguments], cwd=folder, capture_output=True, check=False)
    if done.returncode not in (0, 1):
        return done.stderr.decode().strip()[:200]
    return [json.loads(line)[key] for line in done.stdout.splitlines()]


VALIDATE = ["validate", "--schema", "schema.json", "tests.jsonl"]


def suite(folder: Path) -> bool:
    failures = 0
    for name, draft in DRAFTS.items():
        passed = total = 0
        flags = ["--draft", draft, "--ignore-formats", "--refs", f"http://localhost:1234={folder.resolve()}/remotes"]
        for path in sorted((folder / "tests" / name).glob("*.json")):
            for case in load(path):
                found, expected = verdicts(case, VALIDATE + flags, "ok"), [test["valid"] for test in case["tests"]]
                total += len(expected)
                passed += 0 if isinstance(found, str) else sum(a == b for a, b in zip(found, expected, strict=True))
                if found != expected:
                    print(f"{name}/{path.name}: {case['description']}: {found}")
        print(f"{name}: {passed} of {total}")
        failures += total - passed
    return failures == 0


def maskbench(folder: Path, ids: Path) -> bool:
    names = ids.read_text(encoding="utf-8").split()
    passed = by_mask_alone = 0
    for name in names:
        case = load(folder / name)
        admitted = verdicts(case, ["schema", "check", "schema.json", "--accepts", "tests.jsonl"], "accepted")
        valid, expected = verdicts(case, VALIDATE, "ok"), [test["valid"] for test in case["tests"]]
        by_mask_alone += admitted == expected
        if not isinstance(admitted, str) and not isinstance(valid, str):
            if [a and b for a, b in zip(admitted, valid, strict=True)] == expected:
                passed += 1
                continue
        print(f"{name}: expected {expected}, admitted {admitted}, valid {valid}")
    print(f"{passed} of {len(names)} pass; the mask alone gets {by_mask_alone} right")
    return passed >= 0.98 * len(names)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("collection", choices=["suite", "maskbench"])
    parser.add_argument("paths", nargs="+", type=Path)
    options = parser.parse_args()
    met = suite(*options.paths) if options.collection == "suite" else maskbench(*options.paths)
    raise SystemExit(0 if met else 1)


if __name__ == "__main__":
    main()
