"""A spatial axis split between two real processes."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

WORKER = """
import sys
import jax
import numpy as np
from jax.sharding import AxisType, NamedSharding, PartitionSpec

address, process = sys.argv[1], int(sys.argv[2])
jax.distributed.initialize(address, 2, process, coordinator_bind_address=address,
                           cluster_detection_method="deactivate", initialization_timeout=120)

from catalogue import LARGE_CALLS, image
from comparison import lightly_optimized, training_step

x = image()
mesh = jax.make_mesh((2,), ("rows",), axis_types=(AxisType.Auto,))
split = jax.make_array_from_callback(x.shape, NamedSharding(mesh, PartitionSpec(None, "rows")),
                                     lambda index: x[index])
for name in ("max", "avg"):
    step = lightly_optimized(training_step(LARGE_CALLS[name].function()))
    for got, wanted in zip(step(split), step(x), strict=True):
        [shard] = got.addressable_shards
        assert shard.data.size * 2 == wanted.size
        np.testing.assert_allclose(shard.data, np.asarray(wanted)[shard.index], 1e-5, 1e-5)
print("process", jax.process_index(), "of", jax.process_count(), "agrees")
"""


@pytest.mark.slow
def test_two_processes_agree_with_one():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    root = Path(__file__).parents[2]
    environment = os.environ | {
        "JAX_PLATFORMS": "cpu",
        "PYTHONPATH": os.pathsep.join([str(root / "tests" / "support"), str(root)]),
    }
    workers = [
        subprocess.Popen(
            [sys.executable, "-c", WORKER, address, str(process)],
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for process in range(2)
    ]
    try:
        outputs = [worker.communicate(timeout=240)[0] for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    for process, output in enumerate(outputs):
        assert f"process {process} of 2 agrees" in output, output
