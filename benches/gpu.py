#!/usr/bin/env python3
"""Check a GPU against the CPU, and time it beside a plain candle-transformers loop.

It builds what it needs with the device's feature, unless --binaries names a folder that holds `formwork`,
the library's tests as `tests`, and benches/model.rs as `model`. It fails if the two devices disagree.
"""

import argparse
import json
import re
import subprocess
import tempfile
from pathlib import Path

from measure import run
from score import read, score

LEAST_AGREEMENT = 0.9
PLAIN_DOCUMENTS = 20


def build(device: str) -> dict[str, Path]:
    def executable(*arguments: str) -> Path:
        command = ["cargo", *arguments, "--release", "--features", device, "--message-format=json"]
        messages = map(json.loads, subprocess.check_output(command, cwd=Path(__file__).parent).splitlines())
        name = arguments[-1] if "--bench" in arguments else "formwork"
        return next(
            Path(made["executable"]) for made in messages if made.get("executable") and made["target"]["name"] == name
        )

    return {
        "formwork": executable("build"),
        "tests": executable("test", "--no-run", "--lib"),
        "model": executable("build", "--bench", "model"),
    }


def check(options: argparse.Namespace, scratch: Path) -> None:
    binaries = {path.name: path for path in options.binaries.iterdir()} if options.binaries else build(options.device)
    subprocess.run([binaries["tests"], "every_family", "tensors_agree", "on_the_device"], check=True)

    documents, results = options.task / "dev.jsonl", scratch / "results.jsonl"
    gold = read(str(documents))
    extract = [binaries["formwork"], "extract", "--model", options.model, "--schema", options.task / "schema.json"]
    extract += ["--examples", options.task / "examples.jsonl", "--no-cache"]
    preview = subprocess.check_output([*extract, documents, "--dry-run"], text=True)
    prompts = re.split(r"\n?^--- .* tokens.*\n", preview, flags=re.MULTILINE)[1:-1]
    if options.stand_in and not (options.model / "model.safetensors").exists():
        import stand_in

        stand_in.make(options.model, prompts, [json.dumps(row["gold"], ensure_ascii=False) for row in gold])

    def values(device: str) -> list[object]:
        run([*extract, documents, "--device", device], results)
        print(f"{device}: {score(gold, read(str(results)))}", flush=True)
        return [row.get("value") for row in read(str(results))]

    same = sum(ours == theirs for ours, theirs in zip(values(options.device), values("cpu"), strict=True))
    print(f"the same value on both: {same} of {len(gold)}", flush=True)
    bench = [binaries["model"], options.model, "--device", options.device]
    (scratch / "text").write_text(prompts[0][len(prompts[0]) // 2 :], encoding="utf-8")
    subprocess.run([*bench, "--fidelity", scratch / "text"], check=True)

    many = [{"id": f"{copy}-{row['id']}", "text": row["text"]} for copy in range(options.copies) for row in gold]
    (scratch / "many.jsonl").write_text("".join(json.dumps(row) + "\n" for row in many), encoding="utf-8")
    seconds = run([*extract, scratch / "many.jsonl", "--device", options.device], results).seconds
    rows, rate = read(str(results)), len(many) / seconds
    valid = sum(row["ok"] for row in rows)
    print(f"formwork: {len(many)} documents, {valid} valid, in {seconds:.1f} s: {rate:.1f} a second", flush=True)
    pairs = [
        [prompt, json.dumps(row.get("value"), ensure_ascii=False)] for prompt, row in zip(prompts, rows, strict=False)
    ]
    (scratch / "plain.json").write_text(json.dumps(pairs[:PLAIN_DOCUMENTS]), encoding="utf-8")
    plain = float(subprocess.check_output([*bench, "--plain-loop", scratch / "plain.json"]))
    print(f"the plain loop: {plain:.2f} a second; ratio {rate / plain:.1f}")
    if same < LEAST_AGREEMENT * len(gold):
        raise SystemExit("the devices disagree")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", type=Path, help="a folder with schema.json, dev.jsonl and examples.jsonl")
    parser.add_argument("--model", type=Path, required=True, help="the folder of a Llama with one model.safetensors")
    parser.add_argument("--stand-in", action="store_true", help="make weights for a folder that has none")
    parser.add_argument("--device", default="cuda", choices=["cuda", "metal"])
    parser.add_argument("--copies", type=int, default=40, help="how often the timed run takes each document")
    parser.add_argument("--binaries", type=Path)
    with tempfile.TemporaryDirectory() as scratch:
        check(parser.parse_args(), Path(scratch))


if __name__ == "__main__":
    main()
