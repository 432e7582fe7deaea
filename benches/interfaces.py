#!/usr/bin/env python3
"""Time the same jobs through the command, the library and the server, from process start to the last result.

Build first with `cargo build --release --bins --examples`.
"""

import argparse
import json
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import peer
import serving
from measure import RELEASE_BINARY, run, write_rows
from score import read
from synthetic import COUNT, GOODS, PLACES, TEXT, record, rng

SCHEMA = record(item=TEXT, quantity=COUNT, place=TEXT)
CLIENTS = 16


def order() -> str:
    return f"Item: {rng.choice(GOODS)}. Quantity: {rng.randint(2, 99)}. Deliver it to the {rng.choice(PLACES)}."


def long_order(size: int) -> str:
    lines = [f"On day {day}, the {rng.choice(PLACES)} was swept and locked." for day in range(size // 45)]
    return "\n".join([*lines, order()])


def through_server(options: argparse.Namespace, rows: list[peer.Json]) -> tuple[float, list[peer.Json]]:
    start, asked = time.perf_counter(), {**peer.constraint_of(SCHEMA), "formwork": {"grounded": True}}
    with serving.formwork(options) as url, ThreadPoolExecutor(CLIENTS) as pool:
        results = list(pool.map(lambda row: peer.extract(url, [], asked, row), rows))
        return time.perf_counter() - start, results


def measure(name: str, texts: list[str], options: argparse.Namespace, scratch: Path) -> str:
    rows = [{"id": number, "text": text} for number, text in enumerate(texts)]
    documents, schema, output = write_rows(scratch / "in.jsonl", rows), scratch / "schema.json", scratch / "out.jsonl"
    schema.write_text(json.dumps(SCHEMA))
    commands = [
        [options.binary, "extract", "--model", options.model, "--schema", schema, documents],
        [Path(options.binary).parent / "examples/batch", options.model, schema, documents],
    ]
    runs = [(run(command, output).seconds, read(str(output))) for command in commands] + [through_server(options, rows)]
    values = [[result.get("value") for result in results] for _, results in runs]
    agreed = sum(first is not None and first == second == third for first, second, third in zip(*values, strict=True))
    return f"| {name} | {' | '.join(f'{seconds:.2f} s' for seconds, _ in runs)} | {agreed} of {len(rows)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--binary", default=RELEASE_BINARY)
    parser.set_defaults(threads=os.cpu_count())
    options = parser.parse_args()

    jobs = {f"{count} short": [order() for _ in range(count)] for count in (1, 20, 200)}
    jobs |= {f"One of {size} KB": [long_order(size * 1000)] for size in (2, 20)}
    print("| Documents | Command | Library | Server | The same value |\n" + "| --- " * 5 + "|")
    with tempfile.TemporaryDirectory() as os.environ["FORMWORK_CACHE"], tempfile.TemporaryDirectory() as scratch:
        measure("To fill the disk cache", [order()], options, Path(scratch))
        for name, texts in jobs.items():
            print(measure(name, texts, options, Path(scratch)), flush=True)


if __name__ == "__main__":
    main()
