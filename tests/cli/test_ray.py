"""On real Ray clusters, which listen on loopback only."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from tachygraph.corpus.cluster import private_environment

pytestmark = pytest.mark.skipif(find_spec("ray") is None, reason="Ray is not installed")

# A head and two machines, each with a cache of its own. A line on standard input names one to shut down.
CLUSTER = """
import os, sys
from ray.cluster_utils import Cluster
small = {"object_store_memory": 100 << 20}
cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False, **small})
try:
    nodes = {}
    for name in ("first", "second"):
        os.environ["TACHYGRAPH_CACHE"] = os.path.abspath(name)
        nodes[name] = cluster.add_node(num_cpus=1, **small)
    print("address", cluster.address, flush=True)
    for line in sys.stdin:
        cluster.remove_node(nodes[line.strip()], allow_graceful=False)
finally:
    cluster.shutdown()
"""


def test_a_local_cluster_gives_the_same_vectors_and_reports_bad_rows(cli, process, write_rows):
    rows = [{"id": number, "text": "ein ſchoͤne wîp " * (number % 7)} for number in range(300)]
    data = Path(write_rows([*rows[:150], {"id": "bad"}, *rows[150:]])).read_bytes()
    here = cli("embed", "in.jsonl", "-o", "here.npy")
    there = process("embed", "--ray", "-o", "there.npy", input=data)
    assert there.status == 3, there.err
    assert "stdin:151: the row has no field" in there.err
    assert there.out == here.out.replace("in.jsonl", "stdin")
    np.testing.assert_allclose(np.load("there.npy"), np.load("here.npy"), atol=1e-5)


def test_the_loss_of_a_machine_loses_no_document(cli, command, corpus, tmp_path):
    source = corpus(2500)
    environment = os.environ | private_environment(tmp_path)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": environment}
    with subprocess.Popen([sys.executable, "-c", CLUSTER], **pipes) as cluster, Path("messages").open("w") as messages:
        address = next(line for line in cluster.stdout if line.startswith("address")).split()[1]
        with subprocess.Popen(command("entities", source, "--ray", address), stderr=messages, **pipes) as run:
            lines = [run.stdout.readline()]
            assert lines[0], Path("messages").read_text()
            # The machine that first fetched the bundle has a running actor.
            copy = min(Path().glob("*/ray/*/*/manifest.json"), key=lambda path: path.stat().st_mtime_ns)
            print(copy.parts[0], file=cluster.stdin, flush=True)
            lines += run.stdout
    assert run.returncode == 0, Path("messages").read_text()
    assert "a Ray worker failed" in Path("messages").read_text()

    rows, expected = [json.loads(line) for line in lines], cli("entities", corpus(40)).rows
    assert [row["id"] for row in rows] == list(range(2500))
    for row in rows:
        spans = expected[row["id"] % 40]["entities"]
        assert row["entities"] == [span | {"score": pytest.approx(span["score"], abs=1e-4)} for span in spans]
