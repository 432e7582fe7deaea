"""Fails if SmolLM2-135M's mean F1 on tests/accuracy falls below a floor, as it does when the guide is broken.

The documents were written and labelled by a model, and the guide was not tuned to them. Keep it so.
Options after the binary go to `formwork extract`.
"""

import json
import statistics
import subprocess
import sys
from pathlib import Path

# docs/accuracy.md has the figures on either side of it.
FLOOR = 0.78
TASKS = Path(__file__).parent.parent / "tests/accuracy"


def f1(formwork: str, task: Path, options: list[str]) -> float:
    schema, gold = ["--schema", f"{task}/schema.json"], f"{task}/dev.jsonl"
    extract = [formwork, "extract", "--model", "smollm2-135m", *schema, "--examples", f"{task}/examples.jsonl", gold]
    results = subprocess.run([*extract, *options], capture_output=True, check=False)
    # Status 1 says that some document failed, which costs F1 like any other mistake.
    if results.returncode not in (0, 1):
        sys.exit(results.stderr.decode())
    report = subprocess.check_output([formwork, "eval", *schema, "--gold", gold, "--json"], input=results.stdout)
    return float(json.loads(report)["f1"])


def main() -> None:
    scores = {task.name: f1(sys.argv[1], task, sys.argv[2:]) for task in sorted(TASKS.iterdir())}
    mean = statistics.mean(scores.values())
    print(f"F1 by task: {scores}; their mean is {mean:.3f}, and the floor {FLOOR}")
    sys.exit(mean < FLOOR)


if __name__ == "__main__":
    main()
