"""Compiles a function with XLA's GPU compiler, without a device, and counts what it would do.

The compiler comes with JAX's CUDA plugin, and is told about the GPU in a description. Nothing runs,
so the counts say nothing about results, and little about time.
"""

import collections
import functools
import math
import os
import re
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.experimental import topologies

# Otherwise the plugin looks for a device, and does not register its compiler if there is none.
jax.config.update("jax_platforms", "cpu")

# The usual run has only some combinations, and spends no time on machine code, which no count sees.
THOROUGH = int(os.environ.get("JAXPOOL_TEST_DEPTH", "1")) > 1
_OPTIONS = {} if THOROUGH else {"xla_backend_optimization_level": 0}

KIB, MIB, GIB = 2**10, 2**20, 2**30

_ALIKE = {
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 65535,
    "block_dim_limit_z": 65535,
    "thread_dim_limit_x": 1024,
    "thread_dim_limit_y": 1024,
    "thread_dim_limit_z": 64,
    "registers_per_core_limit": 65536,
    "registers_per_block_limit": 65536,
    "shared_memory_per_block": 48 * KIB,
}
# The fields of XLA's `GpuDeviceInfoProto`.
GPUS = {
    "T4": {
        "cuda_compute_capability": "{ major: 7 minor: 5 }",
        "core_count": 40,
        "fpus_per_core": 64,
        "clock_rate_ghz": 1.59,
        "threads_per_core_limit": 1024,
        "shared_memory_per_core": 64 * KIB,
        "shared_memory_per_block_optin": 64 * KIB,
        "l2_cache_size": 4 * MIB,
        "memory_bandwidth": 320 * 10**9,
        "device_memory_size": 15 * GIB,
    },
    "H100": {
        "cuda_compute_capability": "{ major: 9 minor: 0 }",
        "core_count": 132,
        "fpus_per_core": 128,
        "clock_rate_ghz": 1.98,
        "threads_per_core_limit": 2048,
        "shared_memory_per_core": 228 * KIB,
        "shared_memory_per_block_optin": 227 * KIB,
        "l2_cache_size": 50 * MIB,
        "memory_bandwidth": 3352 * 10**9,
        "device_memory_size": 79 * GIB,
    },
}


@dataclass(frozen=True)
class Counts:
    """What one run of a program does.

    Attributes:
        launches: Kernels, copies and library calls. A loop of known length counts every turn, and
            one whose length depends on data counts one turn and its condition.
        traffic: The bytes of all launches' operands and results, over those of the program's own.
        temporaries: The bytes of scratch memory, over those of the program's operands and results.
        loops: Loops whose length depends on data. Each turn of one waits for the host.
        scatters: The launches that hold a scatter.
        text: The optimised program.
    """

    launches: int
    traffic: float
    temporaries: float
    loops: int
    scatters: int
    text: str

    def __repr__(self):
        return (
            f"{self.launches} launches, traffic {self.traffic:.2f}, temporaries "
            f"{self.temporaries:.2f}, {self.loops} loops, {self.scatters} scatters"
        )


def count(gpu, function, *arguments, training=False):
    """The counts of `function(*arguments)` on a GPU. Arguments need only a shape and a dtype.

    In `training`, the program also takes a cotangent for each result, and gives the gradient by the
    first argument beside the results.
    """
    if training:
        arguments = (jax.eval_shape(function, *arguments), *arguments)
        function = _with_gradient(function)
    on_gpu = jax.sharding.make_single_device_sharding(_device(gpu))
    arguments = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=on_gpu), arguments
    )
    compiled = jax.jit(function).lower(*arguments).compile(_OPTIONS)
    arrays = jax.tree.leaves((arguments, compiled.out_info))
    least = sum(math.prod(x.shape) * x.dtype.itemsize for x in arrays)
    text = compiled.as_text()
    totals = totals_of(text)
    return Counts(
        totals["launches"],
        totals["bytes"] / least,
        compiled.memory_analysis().temp_size_in_bytes / least,
        totals["loops"],
        totals["scatters"],
        text,
    )


def _with_gradient(function):
    def step(cotangents, x, *others):
        results, pull_back = jax.vjp(lambda x: function(x, *others), x)
        return results, pull_back(cotangents)[0]

    return step


def array(shape, dtype="float32"):
    return jax.ShapeDtypeStruct(shape, jnp.dtype(dtype))


@functools.cache
def _device(gpu):
    fields = " ".join(f"{name}: {value}" for name, value in (_ALIKE | GPUS[gpu]).items())
    description = (
        f'platform_name: "CUDA" device_description_str: "NVIDIA {gpu}" '
        f"runtime_version {{ major: 13 }} dnn_version_info {{ major: 9 minor: 10 }} "
        f"gpu_device_info {{ {fields} }}"
    )
    found = topologies.get_topology_desc("", "cuda", target_config=description, topology="1x1x1")
    return found.devices[0]


class _Instruction(NamedTuple):
    size: int
    opcode: str
    operands: set
    attributes: str

    def callee(self, role):
        found = re.search(rf"\b{role}=%([\w.-]+)", self.attributes)
        return found and found[1]


# These only name memory that exists already.
_NO_LAUNCH = {"bitcast", "constant", "get-tuple-element", "opt-barrier", "parameter", "tuple"}
_LINE = re.compile(r"\s+(?:ROOT )?%(\S+) = (.+?) ([a-z][a-z-]*)\(([^)]*)\)(.*)")


def _computations(text):
    """The instructions of each computation, by name. The entry is under None."""
    found, current = {}, {}
    for line in text.splitlines():
        if header := re.match(r"(ENTRY )?%(\S+) .*\{$", line):
            current = found[None if header[1] else header[2]] = {}
        elif parts := _LINE.match(line):
            name, shape, opcode, operands, attributes = parts.groups()
            operands = set(re.findall(r"%([\w.-]+)", operands))
            current[name] = _Instruction(_size(shape), opcode, operands, attributes)
    return found


def _size(shape):
    """The bytes of a shape such as `(f32[2,3]{1,0}, pred[])`."""
    total = 0
    for dtype, sizes in re.findall(r"(\w+)\[([\d,]*)\]", shape):
        bits = 8 if dtype == "pred" else int(re.search(r"\d+", dtype)[0])
        total += bits // 8 * math.prod(int(size) for size in re.findall(r"\d+", sizes))
    return total


def totals_of(text):
    """The launches, bytes, loops and scatters of an optimised HLO module."""
    computations, totals = _computations(text), collections.Counter()

    def add(name, times):
        instructions = computations[name]
        for one in instructions.values():
            if one.opcode == "while":
                turns = re.search(r'"known_trip_count":\{"n":"(\d+)"', one.attributes)
                add(one.callee("body"), times * int(turns[1] if turns else 1))
                if not turns:
                    totals["loops"] += 1
                    add(one.callee("condition"), times)
            elif one.opcode == "call":
                add(one.callee("to_apply"), times)
            elif one.opcode not in _NO_LAUNCH and not one.opcode.endswith("-done"):
                inner = computations[fused].values() if (fused := one.callee("calls")) else [one]
                read = sum(instructions[operand].size for operand in one.operands)
                totals["launches"] += times
                totals["bytes"] += times * (read + one.size)
                totals["scatters"] += times * any(part.opcode == "scatter" for part in inner)

    add(None, 1)
    return totals
