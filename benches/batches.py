"""Shows that a batch job loses nothing: kills, memory over many rows, and the time spent outside the model."""

import argparse
import json
import random
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import measure

ROOT = Path(__file__).parent.parent
KILLS = 20


def tiny_job(binary: Path, folder: Path, rows: int, schema: str) -> list[str]:
    source = folder / f"{rows}.jsonl"
    # Row by row, since a child's peak memory starts at its parent's.
    with source.open("w") as file:
        file.writelines(json.dumps({"id": row, "text": f"Parcel {row} is late"}) + "\n" for row in range(rows))
    return [str(binary), "extract", "-m", "tiny", "-s", schema, str(source)]


def kills(binary: Path, folder: Path) -> None:
    """Each job is stopped once, at a random moment, and then run again."""
    job, chance, identical = tiny_job(binary, folder, 2000, "urgent bool, size S|M|L"), random.Random(1), 0
    endings, summary = (".jsonl", ".csv"), folder / "summary.json"
    kept: list[int] = []
    seconds = min(measure.run([*job, "-o", folder / f"whole{end}"], None).seconds for end in endings)
    while len(kept) < KILLS:
        out = folder / f"{chance.random()}{endings[len(kept) % 2]}"
        process = subprocess.Popen([*job, "-o", out], stderr=subprocess.DEVNULL)
        time.sleep(chance.uniform(0, seconds))
        process.send_signal(signal.SIGKILL)
        if process.wait() >= 0:
            continue
        summary.unlink(missing_ok=True)
        subprocess.run([*job, "-o", out, "--summary", summary], stderr=subprocess.DEVNULL, check=True)
        kept.append(json.loads(summary.read_text())["resumed"])
        identical += out.read_bytes() == (folder / f"whole{out.suffix}").read_bytes()
    print(f"{identical} of {KILLS} killed jobs ended byte-identical; of 2000 documents they kept {sorted(kept)}")


def memory(binary: Path, folder: Path) -> None:
    for rows in (10_000, 100_000):
        out = folder / f"{rows}.csv"
        job = [*tiny_job(binary, folder, rows, "urgent bool"), "-o", out, "--review", folder / f"{rows}.html"]
        for name in ("first run", "resumed"):
            run = measure.run(job, None)
            print(f"{rows} rows, {name}: {run.megabytes:.1f} MB, {run.seconds:.1f} s")


def overhead(binary: Path, folder: Path, model: str) -> None:
    """Files are read beside the model, so a second run, which only reads them and the stored results, is added."""
    files = [ROOT / "tests/documents" / name for name in ("invoice.pdf", "invoice.docx", "receipt.html", "order.eml")]
    summary = folder / "summary.json"
    job = [binary, "extract", "-m", model, "-s", "invoice", ROOT / "grammars/invoice/sample.txt", *files]
    job += ["-o", folder / "out.csv", "--review", folder / "page.html", "--summary", summary]
    seconds = measure.run(job, None).seconds
    outside = seconds - json.loads(summary.read_text())["model_seconds"]
    again = measure.run(job, None).seconds - json.loads(summary.read_text())["model_seconds"]
    print(f"{seconds:.1f} s, of which {outside:.3f} s outside the model and {again:.3f} s of reading beside it")
    print(f"at most {(outside + again) / seconds:.2%} outside the model")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["kills", "memory", "overhead"])
    parser.add_argument("--binary", type=Path, default=measure.RELEASE_BINARY)
    parser.add_argument("--model", default="smollm2-360m")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.check == "overhead":
            overhead(arguments.binary, Path(folder), arguments.model)
        else:
            (kills if arguments.check == "kills" else memory)(arguments.binary, Path(folder))


if __name__ == "__main__":
    main()
