"""Measures OCR, with no language model.

TASKS holds `photos`, with a transcript in each line of `gold.jsonl`, and `statements`. `speed` needs
`pip install rapidocr onnxruntime`, whose models are then the ones to name, and `statements` needs poppler's pdftoppm
and `pip install pillow`.
"""

import argparse
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import reading
from measure import RELEASE_BINARY

# Every fifth photo was looked at while the settings were chosen.
TUNING_STEP = 5
THRESHOLDS = (0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
RAPIDOCR = """
import json, sys
from rapidocr import RapidOCR
ocr = RapidOCR(params={"EngineConfig.onnxruntime.intra_op_num_threads": int(sys.argv[1]), "Global.log_level": "error"})
for file in sys.argv[2:]:
    print(json.dumps({"id": file, "text": " ".join(ocr(file).txts or ())}))
"""
TO_PDF = """
import sys
from PIL import Image
first, *rest = map(Image.open, sys.argv[2:])
first.save(sys.argv[1], save_all=True, append_images=rest, resolution=200)
"""


def words(text: str) -> Counter[str]:
    return Counter(re.findall(r"[^\W_]+", text.upper()))


def transcripts(task: Path) -> dict[str, str]:
    lines = map(json.loads, (task / "gold.jsonl").read_bytes().splitlines())
    return {str(task / "files" / line["id"]): line["transcript"] for line in lines}


def word_f1(results: Sequence[reading.Json], gold: dict[str, str]) -> float:
    pairs = [(words(result.get("text", "")), words(gold[result["id"]])) for result in results]
    right = sum((found & wanted).total() for found, wanted in pairs)
    return 2 * right / sum(found.total() + wanted.total() for found, wanted in pairs)


def doubts(results: Sequence[reading.Json], gold: dict[str, str]) -> None:
    """A word is wrong if the transcript lacks a run of its letters and digits."""
    judged = [
        (word["confidence"], not words(word["text"]).keys() <= known.keys())
        for result in results
        if result["ok"] and (known := words(gold[result["id"]]))
        for word in result["layout"]["words"]
        if words(word["text"])
    ]
    for threshold in THRESHOLDS:
        below = [wrong for confidence, wrong in judged if confidence < threshold]
        above = [wrong for confidence, wrong in judged if confidence >= threshold]
        print(
            f"  below {threshold}: {len(below) / len(judged):.1%} of {len(judged)} words,",
            f"{sum(below) / max(len(below), 1):.1%} of them wrong, and {sum(above) / len(above):.1%} of the others",
        )


def accuracy(binary: Path, task: Path) -> None:
    gold = transcripts(task)
    tuning = set(list(gold)[::TUNING_STEP])
    results = list(reading.read(binary, map(Path, gold)))
    for name, is_tuning in (("tuning photos", True), ("other photos", False)):
        part = [result for result in results if (result["id"] in tuning) == is_tuning]
        print(f"{len(part)} {name}: word F1 {word_f1(part, gold):.4f}")
        doubts(part, gold)
    warned = sum(bool(result.get("warnings")) for result in results)
    print(f"all {len(results)} photos: word F1 {word_f1(results, gold):.4f}, and {warned} have a warning")


def speed(binary: Path, task: Path, count: int, threads: int) -> None:
    """Each program starts once, and reads the same photos on the same cores."""
    gold = transcripts(task)
    files = list(gold)[1 :: max(len(gold) // count, 1)][:count]
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    commands = {"formwork": [str(binary), "read"], "RapidOCR": [sys.executable, "-c", RAPIDOCR, str(threads)]}
    for name, command in commands.items():
        start, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
        lines = subprocess.run([*command, *files], stdout=subprocess.PIPE, check=True).stdout.splitlines()
        wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
        cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        print(
            f"{name}, {len(files)} photos on {threads} threads: {wall / len(files):.2f} s a photo,",
            f"{cpu / len(files):.2f} s of CPU, word F1 {word_f1([json.loads(line) for line in lines], gold):.4f}",
        )


def statements(binary: Path, task: Path) -> None:
    with tempfile.TemporaryDirectory() as pages, tempfile.TemporaryDirectory() as scans:
        for file in (task / "files").iterdir():
            subprocess.run(["pdftoppm", "-r", "200", "-gray", file, Path(pages, file.stem)], check=True)
            pictures = sorted(Path(pages).glob(f"{file.stem}-*"))
            subprocess.run([sys.executable, "-c", TO_PDF, Path(scans, file.name), *pictures], check=True)
        reading.statements(binary, task, Path(scans))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", metavar="TASKS", type=Path)
    parser.add_argument("--only", choices=["accuracy", "speed", "statements"])
    parser.add_argument("--ocr", metavar="FOLDER", help="the models, in place of the download")
    parser.add_argument("--timed", metavar="COUNT", type=int, default=20, help="how many photos are timed")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--binary", type=Path, default=RELEASE_BINARY)
    given = parser.parse_args()
    if given.ocr:
        os.environ["FORMWORK_OCR"] = given.ocr
    if given.only in (None, "accuracy"):
        accuracy(given.binary, given.tasks / "photos")
    if given.only in (None, "statements"):
        statements(given.binary, given.tasks / "statements")
    if given.only in (None, "speed"):
        speed(given.binary, given.tasks / "photos", given.timed, given.threads)
