"""Runs formwork over JSONL files on a Ray cluster, with one long-lived process for each worker.

    python ray_data.py IN OUT.jsonl --workers 8 --cpus 16 --schema invoice --model smollm2-1.7b

Every node needs `formwork` on its path, and must see IN. A row has an "id" and a "text".
Other options go to `formwork extract`. Ray hands out the partitions, and runs a lost worker's again.
"""

import argparse
import codecs
import subprocess
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import ray


def rows(file: dict[str, bytes]) -> list[dict[str, bytes]]:
    """Ray's own readers of text and JSON would split a row at U+2028, or guess its types."""
    return [{"line": line + b"\n"} for line in file["bytes"].removeprefix(codecs.BOM_UTF8).splitlines() if line.strip()]


class Formwork:
    """Lines of documents go in, and as many lines of results come out, in order."""

    def __init__(self, options: list[str]) -> None:
        command = ["formwork", "extract", "--input-format", "jsonl", *options]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def send(self, lines: list[bytes]) -> None:
        assert self.process.stdin
        self.process.stdin.writelines(lines)
        self.process.stdin.flush()

    def __call__(self, partition: dict[str, Any]) -> dict[str, list[bytes]]:
        assert self.process.stdout
        # A pipe holds little, so one thread writes while another reads.
        with ThreadPoolExecutor(1) as writer:
            writer.submit(self.send, partition["line"])
            results = [self.process.stdout.readline() for _ in partition["line"]]
        if not results[-1].endswith(b"\n"):
            raise ChildProcessError(f"formwork ended with status {self.process.wait()}")
        return {"line": results}


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__, allow_abbrev=False)
    parser.add_argument("source")
    parser.add_argument("target", type=argparse.FileType("xb"))
    parser.add_argument("--workers", type=int, required=True)
    parser.add_argument("--cpus", type=int, required=True, help="for each worker")
    parser.add_argument("--rows", type=int, default=256, help="in a partition; it should fill the batch many times")
    own, options = parser.parse_known_args()

    documents = ray.data.read_binary_files(own.source).flat_map(rows)
    # Read first, since the workers may take every CPU.
    partitions = documents.repartition(target_num_rows_per_block=own.rows).materialize()
    results = partitions.map_batches(
        Formwork,
        fn_constructor_args=[[*options, "--threads", str(own.cpus)]],
        compute=ray.data.ActorPoolStrategy(size=own.workers),
        num_cpus=own.cpus,
        batch_size=None,
    )
    for partition in results.iter_batches(batch_size=None):
        own.target.writelines(partition["line"])
        own.target.flush()


if __name__ == "__main__":
    main()
