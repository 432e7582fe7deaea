#!/usr/bin/env python3
"""Print formwork's F1 on each task, how well its confidence ranks, and how many of its strings lack evidence.

With --gold-replies, a server on loopback answers each document with its gold record in place of a model.
Every fact that is then missing is a right answer that grounding has rejected or changed.
"""

import argparse
import json
import subprocess
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from measure import RELEASE_BINARY, run, task_arguments, write_rows
from score import facts, read


def serve_gold(documents: list[dict[str, Any]]) -> str:
    answers = {tuple(document["text"].split()): json.dumps(document["gold"]) for document in documents}

    class Handler(BaseHTTPRequestHandler):
        def answer(self, body: object) -> None:
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def do_GET(self) -> None:
            self.answer({"data": [{"id": "gold"}]})

        def do_POST(self) -> None:
            messages = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
            texts = (tuple(message["content"].split()) for message in reversed(messages))
            content = next(answers[text] for text in texts if text in answers)
            self.answer({"choices": [{"message": {"content": content}, "finish_reason": "stop"}]})

        def log_message(self, *_: Any, **__: Any) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/v1"


def measure(task: Path, options: argparse.Namespace, scratch: Path) -> None:
    documents, results = scratch / "documents.jsonl", scratch / "results.jsonl"
    gold = read(str(task / "dev.jsonl"))[: options.documents]
    write_rows(documents, gold)
    command = [options.binary, "extract", *task_arguments(task, not options.no_examples), documents, "--confidence"]
    # The gold record is that of the whole document.
    command += ["--model", serve_gold(gold), "--piece-bytes", 10**6] if options.gold_replies else ["-m", options.model]
    run(command, results)

    evaluate = [options.binary, "eval", "--schema", task / "schema.json", "--gold", documents, results, "--json"]
    report = json.loads(subprocess.run(evaluate, stdout=subprocess.PIPE, check=True).stdout)
    unstated = sum(
        ': "' in line and "no evidence" in line for row in read(str(results)) for line in row.get("warnings", [])
    )
    wanted = sum(len(set(facts(row["gold"]))) for row in gold)
    cells = [report["valid"], report["f1"], report["f1_interval"], report["confidence_auc"], unstated]
    print(
        f"| {task.name} | {' | '.join(map(str, cells))} | {wanted - report['facts']['right']} of {wanted} |", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", type=Path, help="folders with schema.json, dev.jsonl and examples.jsonl")
    models = parser.add_mutually_exclusive_group(required=True)
    models.add_argument("--model")
    models.add_argument("--gold-replies", action="store_true")
    parser.add_argument("--documents", type=int, help="use only the first few")
    parser.add_argument("--no-examples", action="store_true")
    parser.add_argument("--binary", default=RELEASE_BINARY)
    options = parser.parse_args()

    print("| Task | Valid | F1 | 95% interval | Confidence AUC | Strings without evidence | Facts missed |")
    print("| --- " * 7 + "|", flush=True)
    for task in options.tasks:
        with tempfile.TemporaryDirectory() as scratch:
            measure(task, options, Path(scratch))


if __name__ == "__main__":
    main()
