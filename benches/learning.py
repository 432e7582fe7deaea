#!/usr/bin/env python3
"""Train an adapter on a task's examples and its last 45 documents, and score it on the first 50.

With --peer, a Python that has torch and transformers then takes the same steps, and is timed too.
"""

import argparse
import os
import tempfile
from pathlib import Path

from measure import RELEASE_BINARY, run, write_rows
from score import read, score


def measure(task: Path, options: argparse.Namespace, scratch: Path) -> None:
    documents = read(str(task / "dev.jsonl"))
    solved, unseen, results = scratch / "solved.jsonl", scratch / "unseen.jsonl", scratch / "results.jsonl"
    examples = (read(str(task / "examples.jsonl")) + documents[-45:])[: options.examples]
    write_rows(solved, examples)
    write_rows(unseen, documents[:50])
    shared = ["--schema", task / "schema.json", "--threads", options.threads, "--no-cache"]
    ours = run([options.binary, "learn", *shared, "--examples", solved, "-m", options.model, "-o", scratch / "a"], None)
    run([options.binary, "extract", *shared, "--model", scratch / "a", unseen], results)
    f1 = score(documents[:50], read(str(results)))["f1"]
    cells = f"| {task.name} | {f1} | {ours.seconds:.0f} s | {ours.megabytes:.0f} MB |"
    if options.peer:
        script = Path(__file__).parent.parent / "tests/oracles/lora.py"
        peer = run([options.peer, script, options.model, solved, options.threads, options.peer_precision], None)
        cells += f" {peer.seconds:.0f} s | {peer.megabytes:.0f} MB |"
    print(cells, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", type=Path, help="folders with schema.json, dev.jsonl and examples.jsonl")
    parser.add_argument("--model", required=True, help="a Hugging Face repository")
    parser.add_argument("--examples", type=int, help="train on only the first few")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--peer", metavar="PYTHON")
    parser.add_argument("--peer-precision", default="float32", help="bfloat16 is faster on a CPU that has it")
    parser.add_argument("--binary", default=RELEASE_BINARY)
    options = parser.parse_args()

    print("| Task | F1 | Training | Memory | PyTorch | Memory |\n" + "| --- " * 6 + "|", flush=True)
    for task in options.tasks:
        with tempfile.TemporaryDirectory() as scratch:
            measure(task, options, Path(scratch))


if __name__ == "__main__":
    main()
