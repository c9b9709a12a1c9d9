"""Pools a volume split along its depth over eight devices, differentiates it, and exports it."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, export
from jax.sharding import AxisType, NamedSharding, PartitionSpec

import jaxpool

DEVICES = 8
CHANNELS = 4


def pool(volume: Array) -> Array:
    """Halves an `(N, D, H, W, C)` volume with a max pool, and smooths the result."""
    peaks = jaxpool.max_pool3d(volume, 3, stride=2, padding=1)
    return jaxpool.avg_pool3d(peaks, 3, stride=1, padding=1, count_include_pad=False)


@jax.jit
def step(volume: Array) -> tuple[Array, Array]:
    """The pooled volume, and the gradient of half its squared norm."""
    pooled, backward = jax.vjp(pool, volume)
    return pooled, backward(pooled)[0]


def by_depth(count: int) -> NamedSharding:
    devices = jax.devices("cpu")[:count]
    mesh = jax.make_mesh((count,), ("depth",), axis_types=(AxisType.Explicit,), devices=devices)
    return NamedSharding(mesh, PartitionSpec(None, "depth"))


def bytes_per_device(shape: Sequence[int], count: int) -> int:
    """The arguments, results and temporaries of `step` on each of `count` devices."""
    like = jax.ShapeDtypeStruct(shape, jnp.float32, sharding=by_depth(count))
    memory = step.lower(like).compile().memory_analysis()
    return memory.argument_size_in_bytes + memory.output_size_in_bytes + memory.temp_size_in_bytes


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=128, help="the volume's side, in voxels")
    parser.add_argument("--out", type=Path, default=Path("out"), help="the folder to export to")
    options = parser.parse_args(arguments)
    if options.size < 1 or options.size % (2 * DEVICES):
        parser.error(f"--size must be a multiple of {2 * DEVICES}, for equal shards once halved")

    shape = (1, options.size, options.size, options.size, CHANNELS)
    volume = np.random.default_rng(0).standard_normal(shape, np.float32)
    split = jax.device_put(volume, by_depth(DEVICES))
    compiled = step.lower(split).compile()
    pooled, gradient = compiled(split)
    for name, array in {"volume": split, "pooled": pooled, "gradient": gradient}.items():
        print(f"{name}: {jax.typeof(array)}")
    used = set(re.findall(r" (all-\w+|collective-permute)", compiled.as_text()))
    print("collectives:", ", ".join(sorted(used)))
    for got, wanted in zip((pooled, gradient), step(volume), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-5)
    print("the result and the gradient equal those of one device")
    for count in (1, 2, 4, DEVICES):
        print(f"memory per device on {count}: {bytes_per_device(shape, count) / 2**20:.1f} MiB")

    any_volume = jax.ShapeDtypeStruct(export.symbolic_shape(f"n, d, h, w, {CHANNELS}"), jnp.float32)
    program = export.export(jax.jit(pool), platforms=("cpu", "cuda", "tpu"))(any_volume)
    path = options.out / "volume_pool.jaxexport"
    options.out.mkdir(parents=True, exist_ok=True)
    path.write_bytes(program.serialize(vjp_order=1))
    restored = export.deserialize(bytearray(path.read_bytes()))
    np.testing.assert_allclose(restored.call(volume), pooled, rtol=1e-5, atol=1e-5)
    print(f"exported to {path}, with its gradient, for volumes of any size")


if __name__ == "__main__":
    jax.config.update("jax_num_cpu_devices", DEVICES)
    main()
