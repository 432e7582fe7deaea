"""Runs examples/ray_data.py on two local workers, kills one, and checks that each document has one result.

Usage: cluster.py FORMWORK [DOCUMENTS]. It needs `ray[data]` and psutil.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

scratch = tempfile.TemporaryDirectory()
home, count = Path(scratch.name), int(sys.argv[2]) if sys.argv[2:] else 1000
# Ray keeps to loopback and reports nothing. Without this file it would ask for a cloud's metadata even so.
(home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
shutil.copy(sys.argv[1], home / "formwork")
os.environ.update(
    HOME=str(home),
    PATH=f"{home}{os.pathsep}{os.environ['PATH']}",
    RAY_TMPDIR=str(home),
    RAY_USAGE_STATS_ENABLED="0",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
)

from ray.cluster_utils import Cluster  # noqa: E402

rows = [{"id": f"{number:04}", "text": f"Ticket {number}:\u2028the lift is stuck."} for number in range(count)]
rows[7]["text"] = ""
(home / "in.jsonl").write_text("\n".join(json.dumps(row, ensure_ascii=False) for row in rows), encoding="utf-8")
out = home / "out.jsonl"
task = ["--schema", "urgent bool, size S|M|L", "--model", "tiny"]
node = {"node_ip_address": "127.0.0.1", "object_store_memory": 100 << 20, "include_dashboard": False}
cluster = Cluster(initialize_head=True, head_node_args={**node, "num_cpus": 0})
try:
    workers = [cluster.add_node(**node, num_cpus=1) for _ in range(2)]
    recipe = [sys.executable, Path(__file__).parent.parent / "examples/ray_data.py", home / "in.jsonl", out]
    sizes = ["--workers", "2", "--cpus", "1", "--rows", "10"]
    job = subprocess.Popen([*recipe, *sizes, *task], env={**os.environ, "RAY_ADDRESS": cluster.address})

    done, busy = 0, []
    while not (done >= 40 and busy):
        assert job.poll() is None, "the job ended before a worker could be killed"
        time.sleep(0.1)
        done = out.read_bytes().count(b"\n") if out.exists() else 0
        raylets = [psutil.Process(worker.all_processes["raylet"][0].process.pid) for worker in workers]
        nodes = [[raylet, *raylet.children(recursive=True)] for raylet in raylets if done]
        busy = [processes for processes in nodes if any(process.name() == "formwork" for process in processes)]
    for process in busy[0]:
        process.kill()
    assert done < count // 2, "the kill came too late to show anything"
    assert job.wait() == 0
finally:
    cluster.shutdown()

lines = sorted(out.read_bytes().splitlines())
assert [json.loads(line)["id"] for line in lines] == [row["id"] for row in rows]
alone = subprocess.run(["formwork", "extract", *task, "--threads", "1", home / "in.jsonl"], stdout=subprocess.PIPE)
assert lines == alone.stdout.splitlines()
print(f"A worker was killed after {done} results. All {count} documents have one result each.")
