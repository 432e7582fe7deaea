#!/usr/bin/env python3
"""Run formwork and llama-server in turn on the same documents, GGUF file, examples and threads.

Each time runs from process start to the last result. formwork starts with an empty disk cache, so
its time includes repacking the weights, unless --second-run is given. The peer's best slot count
is taken; a count is stopped once it has taken longer than the best so far.
"""

import argparse
import os
import statistics
import sys
import tempfile
from pathlib import Path

from measure import RELEASE_BINARY, Run, run, task_arguments, write_rows
from score import read, score


def compare(task: Path, options: argparse.Namespace, scratch: Path) -> float:
    gold, results = read(str(task / "dev.jsonl"))[: options.documents], scratch / "results.jsonl"
    shared = [write_rows(scratch / "documents.jsonl", gold), "--model", options.model, "--threads", options.threads]
    shared += task_arguments(task, not options.no_examples)

    def describe(measured: Run) -> str:
        scores = score(gold, read(str(results)))
        return f"{measured.seconds:.1f} s | {measured.megabytes:.0f} MB | {scores['f1']:.3f} | {scores['valid']}"

    for _ in range(2 if options.second_run else 1):
        ours = run([options.binary, "extract", *shared], results, environment={"FORMWORK_CACHE": str(scratch / "kept")})
    our_cells = describe(ours)

    best, peer_cells = None, ""
    for slots in options.slots:
        command = [sys.executable, Path(__file__).with_name("peer.py"), *shared, "--slots", slots]
        peer = run(command, results, limit=best)
        if not peer.stopped:
            best, peer_cells = peer.seconds, f"{describe(peer)} | {slots}"
    assert best is not None
    print(f"| {task.name} | {len(gold)} | {our_cells} | {peer_cells} | {best / ours.seconds:.2f} |", flush=True)
    return best / ours.seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", type=Path, help="folders with schema.json, dev.jsonl and examples.jsonl")
    parser.add_argument("--model", required=True, help="a GGUF file")
    parser.add_argument("--documents", type=int, help="use only the first few")
    parser.add_argument("--slots", type=int, nargs="+", default=[1, 4, 8])
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--no-examples", action="store_true")
    parser.add_argument("--second-run", action="store_true", help="time formwork with its disk cache filled")
    parser.add_argument("--binary", default=RELEASE_BINARY)
    options = parser.parse_args()

    print("| Task | Documents | formwork | Memory | F1 | Valid | llama-server | Memory | F1 | Valid | Slots | Ratio |")
    print("| --- " * 12 + "|", flush=True)
    ratios = []
    for task in options.tasks:
        with tempfile.TemporaryDirectory() as scratch:
            ratios.append(compare(task, options, Path(scratch)))
    print(f"geometric mean of the ratios: {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
