#!/usr/bin/env python3
"""Give each oversized schema to the command and to the server, under a cap of 1 GB, and print CPU times. Linux only.

A case passes if nothing crashes or hangs, and the server answers an ordinary request after it.
"""

import argparse
import json
import os
import re
import resource
import signal
import subprocess
import tempfile
import urllib.error
import urllib.request
from pathlib import Path

from measure import RELEASE_BINARY
from oversized import cases

CAP_BYTES, MAX_CPU_SECONDS, MAX_REPLY_TOKENS = 1 << 30, 4, 1600
Outcome = tuple[bool, float, str]


def cap_memory() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (CAP_BYTES, CAP_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def cap_memory_and_time() -> None:
    cap_memory()
    resource.setrlimit(resource.RLIMIT_CPU, (MAX_CPU_SECONDS, MAX_CPU_SECONDS))


def command(binary: Path, arguments: str, folder: Path) -> Outcome:
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            [binary, *arguments.split()], cwd=folder, stdout=output, stderr=output, preexec_fn=cap_memory_and_time
        )
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        text = output.read(1000).decode(errors="replace")
    passed = process.returncode in (0, 1, 2) and "panic" not in text
    return passed, usage.ru_utime + usage.ru_stime, f"exit {process.returncode}: {text}"


def ask(address: str, members: str) -> str:
    body = f'{{"messages": [{{"role": "user", "content": "Hi"}}], "max_tokens": {MAX_REPLY_TOKENS}, {members}}}'
    request = urllib.request.Request(f"{address}/chat/completions", body.encode(), {"Content-Type": "application/json"})
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as response:
            return str(response.status)
    except urllib.error.HTTPError as error:
        return f"{error.status}: {json.load(error)['error']['message']}"
    except OSError as error:
        return f"no answer: {error}"


def response_format(schema: str) -> str:
    return f'"response_format": {{"type": "json_schema", "json_schema": {{"name": "s", "schema": {schema}}}}}'


def tools(schema: str) -> str:
    each = (f'{{"type": "function", "function": {{"name": "t{at}", "parameters": {schema}}}}}' for at in range(128))
    return f'"tools": [{", ".join(each)}]'


def server(binary: Path, members: str) -> Outcome:
    arguments: list[str | Path] = [binary, "serve", "--model", "tiny", "--port", "0"]
    process = subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, preexec_fn=cap_memory_and_time)
    assert process.stderr is not None
    address = next(found[0] for line in process.stderr if (found := re.search(r"http://\S+/v1", line)))
    answer, following = ask(address, members), ask(address, response_format('{"type": "boolean"}'))
    os.kill(process.pid, signal.SIGKILL)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    passed = answer[0] in "24" and "panic" not in answer and following == "200"
    return passed, usage.ru_utime + usage.ru_stime, answer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="run the cases whose names match this pattern")
    parser.add_argument("--binary", type=Path, default=RELEASE_BINARY)
    options = parser.parse_args()
    binary, results = options.binary.resolve(), list[Outcome]()
    extract = f"extract -s schema.json --text Hi -m tiny --max-tokens {MAX_REPLY_TOKENS} --threads 1 -o out.csv"

    for name, schema, value in cases():
        if not re.search(options.only, name):
            continue
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            (folder / "schema.json").write_text(schema, encoding="utf-8")
            (folder / "value.json").write_text(value, encoding="utf-8")
            outcomes = {
                "validate": command(binary, "validate -s schema.json value.json", folder),
                "extract": command(binary, extract, folder),
                "server": server(binary, response_format(schema)),
            }
            if len(schema) < 30_000:
                outcomes["128 tools"] = server(binary, tools(schema))
        print(f"{name} ({len(schema)} bytes)")
        for way, (passed, seconds, text) in outcomes.items():
            print(f"  {way:10} {'ok' if passed else 'FAILED':6} {seconds:5.2f} s  {' '.join(text.split())[:150]}")
        results += outcomes.values()
    failed = sum(not passed for passed, _, _ in results)
    print(f"{len(results)} runs, {failed} failed; the slowest took {max(seconds for _, seconds, _ in results):.2f} s")
    raise SystemExit(failed > 0)


if __name__ == "__main__":
    main()
