"""Every kind of quantized arithmetic under JAX's transformations and settings."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from comparison import lightly_optimized, sample
from jax import export
from jax.sharding import AxisType, NamedSharding, PartitionSpec
from numpy.testing import assert_array_equal

import jaxpool

pytestmark = pytest.mark.slow

RESCALING = ("zero_point", "scale", "output_scale", "output_zero_point", "output_max")
# The dtype, the emulation, and the parameters that are given.
KINDS = {
    "exact": ("uint8", None, ("zero_point", "output_max")),
    "shifted": ("int16", None, ("zero_point", "output_zero_point")),
    "int32": ("int32", None, ("zero_point", "output_zero_point")),
    "rescaled": ("int8", None, RESCALING),
    "torch": ("uint8", "torch", ("zero_point",)),
    "xnnpack": ("uint8", "xnnpack", RESCALING),
    "litert": ("int8", "litert", ("zero_point",)),
    "onnxruntime": ("int8", "onnxruntime", RESCALING),
}
# One value for each of two examples and three channels.
PARAMETERS = {
    "zero_point": np.array([[3, 100, 51], [0, 7, 120]], np.int32),
    "scale": np.array([[0.037, 0.1, 0.3], [0.7, 0.011, 0.9]], np.float32),
    "output_scale": np.array([[0.037, 0.05, 0.1], [0.7, 0.033, 0.9]], np.float32),
    "output_zero_point": np.array([[9, 1, 0], [64, 7, 21]], np.uint8),
    "output_max": np.array([[127, 90, 120], [110, 127, 127]], np.int16),
}


@functools.cache
def case(kind):
    """A function of `x` and its parameters, such arguments, and the plain call's result."""
    dtype, emulate, names = KINDS[kind]

    def pool(x, parameters):
        options = {"count_include_pad": emulate != "litert", "emulate": emulate}
        return jaxpool.quantized_avg_pool(x, (2, 7), (2, 1), "SAME", **options, **parameters)

    x = sample((2, 8, 40, 3), dtype)
    parameters = {name: PARAMETERS[name][:, None, None] for name in names}
    return pool, x, parameters, np.asarray(pool(x, parameters))


def kinds(*quick):
    marked = [pytest.param(kind, marks=[pytest.mark.quick] * (kind in quick)) for kind in KINDS]
    return pytest.mark.parametrize("kind", marked)


@kinds("exact", "rescaled")
def test_vmap_over_examples_and_their_parameters(kind):
    pool, x, parameters, expected = case(kind)
    assert_array_equal(lightly_optimized(jax.vmap(pool))(x, parameters), expected, strict=True)


@pytest.mark.parametrize("kind", ["exact", "xnnpack", "onnxruntime"])
def test_vmap_over_parameters_alone(kind):
    pool, x, parameters, _ = case(kind)
    actual = jax.vmap(pool, (None, 0))(x[0], parameters)
    assert_array_equal(actual, pool(x[[0, 0]], parameters), strict=True)


@pytest.mark.parametrize("kind", ["exact", "rescaled"])
def test_each_channel_uses_its_own_parameters(kind):
    pool, x, parameters, expected = case(kind)
    for example, channel in np.ndindex(2, 3):
        scalars = {name: value[example, 0, 0, channel] for name, value in parameters.items()}
        assert_array_equal(pool(x[example], scalars)[..., channel], expected[example, ..., channel])


@kinds("exact", "int32")
def test_x64_with_strict_promotion(kind):
    pool, x, parameters, expected = case(kind)
    wide = {name: v.astype(float if "scale" in name else int) for name, v in parameters.items()}
    before = jax.config.jax_enable_x64
    jax.config.update("jax_enable_x64", True)
    try:
        with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
            assert_array_equal(lightly_optimized(pool)(x, wide), expected, strict=True)
    finally:
        jax.config.update("jax_enable_x64", before)


def test_x64_quantizes_float64_in_float64():
    before = jax.config.jax_enable_x64
    jax.config.update("jax_enable_x64", True)
    try:
        with jax.numpy_dtype_promotion("strict"):
            q = jaxpool.quantize(jnp.array([2.0**30 + 1, 0.5 + 2**-40, 1e99]), 1.0, 2, "int32")
            assert q.tolist() == [2**30 + 3, 3, 2**31 - 1]
            assert (q.dtype, jaxpool.dequantize(q, 0.1, 2).dtype) == (np.int32, np.float32)
    finally:
        jax.config.update("jax_enable_x64", before)


def symbolic(dtype, spec="b, h, w, 3"):
    return jax.ShapeDtypeStruct(export.symbolic_shape(spec), dtype)


@kinds("exact")
def test_export_with_symbolic_batch_and_spatial_sizes(kind):
    pool, x, parameters, expected = case(kind)
    first = functools.partial(pool, parameters={name: v[0] for name, v in parameters.items()})
    exported = export.export(jax.jit(first))(symbolic(x.dtype))
    assert_array_equal(exported.call(x[:1]), expected[:1], strict=True)


def test_exported_onnxruntime_notices_a_window_that_is_the_whole_input():
    options = {"kernel_size": (2, 3), "zero_point": 9, "scale": 0.037, "emulate": "onnxruntime"}
    pool = functools.partial(jaxpool.quantized_avg_pool, **options)
    exported = export.export(jax.jit(pool))(symbolic("uint8", "b, h + 1, w + 2, 3"))
    x = sample((300, 2, 4, 3), "uint8")
    assert (pool(x) != pool(x[:, :, :3])).any()
    for part in (x, x[:, :, :3]):
        assert_array_equal(exported.call(part), pool(part), strict=True)


@pytest.mark.quick
def test_exported_global_pooling_refuses_a_window_that_could_overflow():
    pool = functools.partial(jaxpool.quantized_adaptive_avg_pool2d, output_size=1, zero_point=-5)
    exported = export.export(jax.jit(pool))(symbolic("int16"))
    x = np.full((1, 256, 128, 3), 32767, np.int16)
    assert exported.call(x[:, 1:]).ravel().tolist() == [32767] * 3
    with pytest.raises(ValueError) as raised:
        exported.call(x)
    assert "limit for int16 is 2**15 - 1" in str(raised.value.__cause__ or raised.value)


def test_pooling_inside_a_differentiated_function():
    def loss(weight, x):
        q = jaxpool.quantize(x * weight, 0.5, 0, "int8")
        pooled = jaxpool.quantized_avg_pool1d(q, 2, zero_point=0)
        return weight * jaxpool.dequantize(pooled, 0.5, 0).sum()

    assert jax.grad(loss)(2.0, jnp.array([[1.0], [3.0]])) == 4


def test_sharding():
    mesh = jax.make_mesh((2,), ("d",), axis_types=(AxisType.Explicit,))
    batch, rows = PartitionSpec("d", None, None, None), PartitionSpec(None, "d", None, None)
    for kind, spec in [("exact", rows), ("int32", rows), ("onnxruntime", rows), ("torch", batch)]:
        pool, x, parameters, expected = case(kind)
        y = jax.jit(pool)(jax.device_put(x, NamedSharding(mesh, spec)), parameters)
        assert jax.typeof(y).sharding.spec == spec
        assert_array_equal(y, expected, strict=True)

    for kind in ("exact", "onnxruntime"):
        pool, x, parameters, expected = case(kind)
        mapped = jax.shard_map(pool, mesh=mesh, in_specs=batch, out_specs=batch)
        arguments = jax.device_put((x, parameters), NamedSharding(mesh, batch))
        assert_array_equal(jax.jit(mapped)(*arguments), expected, strict=True)

    sharded, scale = jax.device_put(x, NamedSharding(mesh, rows)), PARAMETERS["scale"][0]
    back = jaxpool.quantize(jaxpool.dequantize(sharded, scale, 3), scale, 3, x.dtype)
    assert jax.typeof(back).sharding.spec == rows
    assert_array_equal(back, x, strict=True)


def lowered(kind, shape, **window):
    dtype, emulate, names = KINDS[kind]
    options = {name: PARAMETERS[name][0] for name in names} | window
    options |= {"count_include_pad": emulate != "litert", "emulate": emulate}
    pool = functools.partial(jaxpool.quantized_avg_pool2d, **options, implementation="xla")
    return lightly_optimized(pool).lower(jax.ShapeDtypeStruct(shape, dtype))


@kinds()
def test_temporaries_for_wide_padding(kind):
    shape = (8, 64, 16, 3)
    program = lowered(kind, shape, kernel_size=3, stride=(20000, 1), padding=(20000, 900))
    elements = np.prod(shape) + program.out_info.size
    assert program.compile().memory_analysis().temp_size_in_bytes <= 4 * 4 * elements


@kinds()
def test_the_program_does_not_grow_with_an_axis(kind):
    short, long = (
        len(lowered(kind, (1, height, 16, 3), kernel_size=3, stride=2, padding=1).as_text())
        for height in (2**8, 2**20)
    )
    assert long <= 1.2 * short


@pytest.mark.parametrize("kind", ["exact", "rescaled", "onnxruntime"])
def test_a_whole_image_takes_less_than_its_own_size(kind):
    shape = (8, 512, 512, 3)
    memory = lowered(kind, shape, kernel_size=512).compile().memory_analysis()
    assert memory.temp_size_in_bytes < np.prod(shape)
