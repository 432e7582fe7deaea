"""Measures how documents are read, with no language model. Needs poppler's pdftotext and pdfunite.

TASKS holds `statements` and `adbuy`, each with `files/` and `gold.jsonl`.
"""

import argparse
import difflib
import json
import re
import resource
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from measure import RELEASE_BINARY

Json = dict[str, Any]
Row = list[str]
Box = list[float]


def read(binary: Path, files: Iterable[Path]) -> Iterator[Json]:
    done = subprocess.run([binary, "read", "--layout", *files], stdout=subprocess.PIPE, check=False)
    return map(json.loads, done.stdout.splitlines())


def labels(task: Path) -> dict[str, Json]:
    lines = map(json.loads, (task / "gold.jsonl").read_bytes().splitlines())
    return {line["id"]: line["gold"] for line in lines}


def share(name: str, right: int, total: int) -> None:
    print(f"{name}: {right} of {total}, {right / max(total, 1):.2%}")


def digits(text: str) -> str:
    return re.sub(r"\D", "", text)


def states_date(cell: str, iso: str) -> bool:
    """The day, the month as a number or a word, and the year if there is one, in any order."""
    day = date.fromisoformat(iso)
    numbers = sorted(int(number) for number in re.findall(r"\d+", cell))
    words = re.findall(r"[^\W\d]+", cell)
    stated = [day.day] if words else [day.day, day.month]
    return len(words) <= 1 and any(numbers == sorted(stated + year) for year in ([], [day.year], [day.year % 100]))


def states_amount(cell: str, amount: float) -> bool:
    return digits(cell) == digits(f"{abs(amount):.2f}")


def paired(rows: list[Row], transactions: list[Json]) -> list[tuple[Row, Json]]:
    """Each transaction with the row that has its whole description, in order. Descriptions share one column."""
    wanted = [transaction["description"] for transaction in transactions]
    known = set(wanted)
    column = max(range(len(rows[0])), key=lambda column: sum(row[column] in known for row in rows))
    blocks = difflib.SequenceMatcher(None, [row[column] for row in rows], wanted, autojunk=False).get_matching_blocks()
    return [(rows[row + step], transactions[at + step]) for row, at, size in blocks for step in range(size)]


def usual_column(pairs: list[tuple[Row, Json]], holds: Callable[[str, Json], bool]) -> int:
    found = Counter(column for row, gold in pairs for column, cell in enumerate(row) if holds(cell, gold))
    return found.most_common(1)[0][0] if found else 0


def right_rows(table: Json, transactions: list[Json]) -> int:
    pairs = paired(table["rows"], transactions)
    dates = usual_column(pairs, lambda cell, gold: states_date(cell, gold["date"]))
    right, ways = 0, []
    for is_debit in (True, False):
        side = [(row, gold) for row, gold in pairs if (gold["amount"] < 0) == is_debit]
        amounts = usual_column(side, lambda cell, gold: states_amount(cell, gold["amount"]))
        signs = [re.sub(r"[\d\s.,]", "", row[amounts]) for row, _ in side]
        usual_sign = max(signs, key=signs.count, default=None)
        ways.append((amounts, usual_sign))
        if any(header[amounts] for header in table["header"]):
            right += sum(
                states_date(row[dates], gold["date"])
                and states_amount(row[amounts], gold["amount"])
                and sign == usual_sign
                for (row, gold), sign in zip(side, signs, strict=True)
            )
    # Money in and money out must differ, by column or by sign.
    return right if ways[0] != ways[1] else 0


def statements(binary: Path, task: Path, files: Path) -> None:
    """Only a document's best table counts, so it must go on across the pages."""
    gold = {Path(name).stem: label["transactions"] for name, label in labels(task).items()}
    right = 0
    for result in read(binary, [files]):
        transactions = gold[Path(result["id"]).stem]
        tables = result["layout"]["tables"] if result["ok"] else []
        count = max((right_rows(table, transactions) for table in tables if table["rows"]), default=0)
        if count < len(transactions):
            share(f"  {result['id']}", count, len(transactions))
        right += count
    share("statement rows with date, description and amount in the right cells", right, sum(map(len, gold.values())))


def spellings(value: str | float) -> str:
    """A pattern for a label as a page may print it."""
    if not isinstance(value, str):
        whole, cents = f"{value:,.2f}".split(".")
        return rf"(?<![\d.,]){whole.replace(',', ',?')}(\.{cents}){'?' if cents == '00' else ''}(?![\d,.]?\d)"
    if re.fullmatch(r"\d{4}-\d\d-\d\d", value):
        day = date.fromisoformat(value)
        return rf"(?<!\d)0?{day.month}[/-]0?{day.day}[/-](20)?{day.year % 100}(?!\d)"
    return r"\s*".join(map(re.escape, value.split()))


def poppler_words(file: Path) -> list[list[tuple[str, Box]]]:
    """For each page, pdftotext's words with their boxes as shares of the page."""
    xml = subprocess.run(["pdftotext", "-cropbox", "-bbox", file, "-"], capture_output=True, check=True).stdout
    info = subprocess.run(["pdfinfo", "-l", "99999", file], capture_output=True, check=True).stdout
    turns = [int(turn) for turn in re.findall(rb"Page +\d+ rot: +(\d+)", info)]
    pages = []
    for page, turn in zip(
        ElementTree.fromstring(re.sub(rb"[\0-\x08\x0b-\x1f]", b"", xml)).iterfind(".//{*}page"), turns, strict=True
    ):
        size = [float(page.attrib[side]) for side in ("width", "height")][:: -1 if turn % 180 else 1]
        edges = list(zip(("xMin", "yMin", "xMax", "yMax"), size * 2, strict=True))
        pages.append([(word.text or "", [float(word.attrib[edge]) / whole for edge, whole in edges]) for word in page])
    return pages


def holds(box: Box, word: Box) -> bool:
    """Whether the middle of a word is in a box, or the middle of the box in a longer word."""

    def has_middle(outer: Box, inner: Box) -> bool:
        return all(outer[axis] <= (inner[axis] + inner[axis + 2]) / 2 <= outer[axis + 2] for axis in (0, 1))

    return has_middle(box, word) or has_middle(word, box)


def regions(binary: Path, task: Path) -> None:
    """Finds each label in the text, and asks pdftotext what stands in the boxes of those words."""
    gold = labels(task)
    found = right = 0
    for result in read(binary, [task / "files"]):
        if not result["ok"]:
            continue
        text, words, pages = result["text"], result["layout"]["words"], poppler_words(Path(result["id"]))
        spans, end = [], 0
        for word in words:
            start = text.index(word["text"], end)
            spans.append((start, end := start + len(word["text"])))
        for field, value in gold[Path(result["id"]).name].items():
            if not (match := re.search(spellings(value), text, re.IGNORECASE)):
                print(f"  {result['id']}: {field} {value!r} is not in the text")
                continue
            within = [
                word
                for word, (start, end) in zip(words, spans, strict=True)
                if start < match.end() and end > match.start()
            ]
            seen = dict.fromkeys(
                (word["page"], index, other)
                for word in within
                for index, (other, box) in enumerate(pages[word["page"] - 1])
                if holds(word["box"], box)
            )
            is_right = "".join(match[0].split()) in "".join(other for *_, other in seen)
            if not is_right:
                print(f"  {result['id']}: the boxes of {match[0]!r} hold {[other for *_, other in seen]}")
            found, right = found + 1, right + is_right
    share("labels that are a passage of the text", found, sum(map(len, gold.values())))
    share("of those, with boxes that hold them", right, found)


def cpu_seconds(commands: Sequence[Sequence[str | Path]], repeats: int = 3) -> float:
    """The least of several runs, with child processes."""

    def once() -> float:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        for command in commands:
            subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=False)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    return min(once() for _ in range(repeats))


def compare(name: str, binary: Path, files: Sequence[Path]) -> None:
    ours = cpu_seconds([[binary, "read", file] for file in files])
    theirs = cpu_seconds([["pdftotext", file, "-"] for file in files])
    print(f"{name}: {ours:.3f} s of CPU, and pdftotext {theirs:.3f} s, so {ours / theirs:.2f} times as long")


def speed(binary: Path, tasks: Path) -> None:
    for task in ("adbuy", "statements"):
        compare(f"{task}, a process for each file", binary, sorted((tasks / task / "files").iterdir()))
    with tempfile.TemporaryDirectory() as folder:
        page, whole = Path(folder, "page.pdf"), Path(folder, "whole.pdf")
        longest = max((tasks / "statements/files").iterdir(), key=lambda file: file.stat().st_size)
        subprocess.run(["pdfseparate", "-f", "2", "-l", "2", longest, page], capture_output=True, check=True)
        for count in (50, 500):
            subprocess.run(
                ["pdfunite", *[page] * 50, whole] if count == 50 else ["pdfunite", *[page] * 10, whole], check=True
            )
            compare(f"a table of {count} pages", binary, [whole])
            whole.replace(page)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", metavar="TASKS", type=Path)
    parser.add_argument("--only", choices=["statements", "regions", "speed"])
    parser.add_argument("--pictures", metavar="FOLDER", type=Path, help="the statements as scans, named as they are")
    parser.add_argument("--binary", type=Path, default=RELEASE_BINARY)
    given = parser.parse_args()
    if given.only in (None, "statements"):
        statements(given.binary, given.tasks / "statements", given.pictures or given.tasks / "statements/files")
    if given.only in (None, "regions") and not given.pictures:
        regions(given.binary, given.tasks / "adbuy")
    if given.only in (None, "speed") and not given.pictures:
        speed(given.binary, given.tasks)
