#!/usr/bin/env python3
"""Write task folders for compare.py with unusual shapes: 50 fields, a long list, free text, deep nesting."""

import argparse
import json
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

Json = dict[str, Any]
GOODS = "rope tent lamp kettle ladder bucket hammer blanket shovel compass lantern mallet tarp stove flask".split()
PLACES = "dock yard attic cellar shed barn".split()
TEXT, COUNT = {"type": "string"}, {"type": "integer"}
rng = random.Random(1)


def record(**fields: Json) -> Json:
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


NAMES = [f"{place}_{good}" for place in PLACES[:5] for good in GOODS[:10]]


def wide() -> tuple[str, Json]:
    counts = {name: rng.randint(1, 9) for name in NAMES}
    return "\n".join(f"{name.replace('_', ' ')}: {count}" for name, count in counts.items()), counts


def long_list() -> tuple[str, Json]:
    rows = [{"item": f"{rng.choice(PLACES)} {good}", "count": rng.randint(1, 99)} for good in GOODS * 2]
    return "\n".join(f"{row['count']} x {row['item']}" for row in rows), {"rows": rows}


def free_text() -> tuple[str, Json]:
    events = [(good, rng.choice(PLACES), rng.randint(2, 40)) for good in rng.sample(GOODS, 6)]
    summary = " ".join(f"Someone should fetch a new {good}, as the one in the {at} broke." for good, at, _ in events)
    return "\n".join(f"{at}: {good} broken after {days} days" for good, at, days in events), {"summary": summary}


def deep() -> tuple[str, Json]:
    goods, value = rng.sample(GOODS, len(PLACES)), dict[str, Any]()
    for place, good in reversed(list(zip(PLACES, goods, strict=True))):
        value = {place: {"holds": good, **value}}
    return " ".join(f"The {place} holds a {good}." for place, good in zip(PLACES, goods, strict=True)), value


def deep_schema(places: list[str]) -> Json:
    return {places[0]: record(holds=TEXT, **deep_schema(places[1:]))} if places else {}


TASKS: dict[str, tuple[Json, Callable[[], tuple[str, Json]]]] = {
    "fifty-fields": (record(**dict.fromkeys(NAMES, COUNT)), wide),
    "long-list": (record(rows={"type": "array", "items": record(item=TEXT, count=COUNT)}), long_list),
    "free-text": (record(summary=TEXT), free_text),
    "deep-nesting": (record(**deep_schema(PLACES)), deep),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    for name, (schema, document) in TASKS.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        (folder / name / "schema.json").write_text(json.dumps(schema))
        for file, count in [("examples.jsonl", 1), ("dev.jsonl", 100)]:
            rows = [dict(zip(["id", "text", "gold"], [number, *document()], strict=True)) for number in range(count)]
            (folder / name / file).write_text("".join(json.dumps(row) + "\n" for row in rows))


if __name__ == "__main__":
    main()
