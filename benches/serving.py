#!/usr/bin/env python3
"""Time `formwork serve` beside `formwork extract` and llama-server, and send it a burst.

Both servers get the same requests, after one that warms up each slot. The command is timed the same way:
a run of one document is taken off a run of one more than all.
"""

import argparse
import collections
import json
import os
import subprocess
import tempfile
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import peer
from measure import RELEASE_BINARY, run, task_arguments, write_rows
from score import read, score


@contextmanager
def formwork(options: argparse.Namespace) -> Iterator[str]:
    command = [options.binary, "serve", "--model", options.model, "--port", "0", "--threads", str(options.threads)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr is not None
            yield server.stderr.readline().split()[3].removesuffix("/v1,")
        finally:
            server.kill()


def report(name: str, documents: list[peer.Json], results: list[peer.Json], seconds: float) -> None:
    scores = score(documents, results)
    print(f"| {name} | {len(documents)} | {len(documents) / seconds:.2f} | {scores['valid']} | {scores['f1']:.3f} |")


def time_server(name: str, url: str, options: argparse.Namespace, documents: list[peer.Json], slots: int = 1) -> None:
    schema = json.loads((options.task / "schema.json").read_text(encoding="utf-8"))
    opening = peer.opening_turns(schema, read(str(options.task / "examples.jsonl")))
    constraint = peer.constraint_of(schema)
    first, *others = documents
    with ThreadPoolExecutor(options.clients) as pool:
        list(pool.map(lambda _: peer.extract(url, opening, constraint, first), range(slots)))
        start = time.perf_counter()
        results = list(pool.map(lambda document: peer.extract(url, opening, constraint, document), others))
    report(name, others, results, time.perf_counter() - start)


def time_command(options: argparse.Namespace, documents: list[peer.Json], scratch: Path) -> None:
    command = [options.binary, "extract", scratch / "in.jsonl", "--model", options.model, "--threads", options.threads]
    command += task_arguments(options.task)
    seconds = []
    for count in (1, 1, len(documents)):
        write_rows(scratch / "in.jsonl", documents[:count])
        seconds.append(run(command, scratch / "out.jsonl").seconds)
    report("formwork extract", documents[1:], read(str(scratch / "out.jsonl"))[1:], seconds[2] - seconds[1])


def burst(url: str, size: int) -> None:
    flag = {"type": "json_schema", "json_schema": {"name": "even", "schema": {"type": "boolean"}}}
    together = threading.Barrier(size)

    def status(number: int) -> int:
        body = {"messages": [{"role": "user", "content": f"Is {number} even?"}], "response_format": flag}
        together.wait()
        try:
            with urllib.request.urlopen(f"{url}/v1/chat/completions", json.dumps(body).encode()) as response:
                assert json.load(response)["choices"][0]["message"]["content"] in ("true", "false")
            return 200
        except urllib.error.HTTPError as error:
            return error.code

    with ThreadPoolExecutor(size) as pool:
        statuses = collections.Counter(pool.map(status, range(size)))
    print(f"A burst of {size} requests, by status: {dict(statuses)}")
    assert set(statuses) <= {200, 429}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", type=Path, help="a folder with schema.json, dev.jsonl and examples.jsonl")
    parser.add_argument("--model", required=True, help="a GGUF file")
    parser.add_argument("--documents", type=int, default=64, help="0 leaves formwork's rates out")
    parser.add_argument("--peer-documents", type=int, default=16)
    parser.add_argument("--slots", type=int, nargs="*", default=[1, 4, 8])
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--burst", type=int, default=500)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--binary", default=RELEASE_BINARY)
    options = parser.parse_args()

    documents = read(str(options.task / "dev.jsonl"))
    print("| | Requests | A second | Valid | F1 |\n" + "| --- " * 5 + "|")
    for slots in options.slots:
        with peer.server(options.model, slots, options.threads) as url:
            time_server(f"llama-server, -np {slots}", url, options, documents[: options.peer_documents + 1], slots)
    with tempfile.TemporaryDirectory() as os.environ["FORMWORK_CACHE"], formwork(options) as url:
        if options.documents:
            time_server("formwork serve", url, options, documents[: options.documents + 1])
            time_command(options, documents[: options.documents + 1], Path(os.environ["FORMWORK_CACHE"]))
        if options.burst:
            burst(url, options.burst)


if __name__ == "__main__":
    main()
