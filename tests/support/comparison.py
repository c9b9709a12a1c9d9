"""One pooling call as data, and its comparison with the oracle."""

import functools
import math
import os
from dataclasses import dataclass, field, replace

import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest

import jaxpool
from jaxpool._src.backends.native import library

IMPLEMENTATIONS = ("reference", "xla", "native", "lax")
LAYOUTS = ("channels_last", "channels_first")
KERNEL_DTYPES = ("float32", "bfloat16", "float16", "uint8", "int8")


# JAX 0.8 moved this switch out of `jax.experimental`.
enable_x64 = jax.enable_x64 if hasattr(jax, "enable_x64") else jax.experimental.enable_x64


def require(implementation):
    """Skips a test of the kernels where they cannot run, unless they were meant to be built."""
    if implementation != "native":
        return
    loaded = library.load()
    if isinstance(loaded, str):
        required = os.environ.get("JAXPOOL_REQUIRE_NATIVE") == "1"
        (pytest.fail if required else pytest.skip)(loaded)
    if jax.default_backend() != "cpu":
        pytest.skip("the kernels run only on the CPU")


@functools.cache
def light_compiler_options():
    options = {"xla_backend_optimization_level": 0}
    # The older code generator is three times as quick, but recent versions of XLA have dropped it.
    older = options | {"xla_cpu_use_fusion_emitters": False}
    try:
        jax.jit(jnp.negative).lower(1.0).compile(older)
    except jax.errors.JaxRuntimeError:
        return options
    return older


def lightly_optimized(function):
    """`jax.jit` with less time spent on machine code, for tests that are not about its rounding."""
    return jax.jit(function, compiler_options=light_compiler_options())


def is_inexact(dtype):
    return jnp.issubdtype(dtype, jnp.inexact)


def shape_of(spatial, layout, batch=(2,), channels=3):
    last = layout == "channels_last"
    return (*batch, *spatial, channels) if last else (*batch, channels, *spatial)


def sample(shape, dtype="float32", kind="normal", seed=0):
    """Random data: `"normal"`, `"ties"` (few distinct values) or `"special"` (NaN, inf and −0)."""
    rng, dtype = np.random.default_rng(seed), jnp.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.3
    if dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        if kind == "normal":
            return rng.integers(low, high, shape, dtype, endpoint=True)
        return rng.choice(np.array([low, low, low + 1, 0, high - 1, high], dtype), shape)
    if dtype.kind == "c":
        return (rng.normal(size=shape) + 1j * rng.normal(size=shape)).astype(dtype)
    if kind == "normal":
        return rng.normal(size=shape).astype(dtype)
    x = rng.choice([-2.0, -1.0, -0.0, 0.0, 1.0], shape)
    if kind == "special":
        # Rates vary along the array, so that windows of any size hold none, one or only these.
        for value in (-np.inf, np.inf, np.nan):
            rates = rng.choice([0, 0, 0, 0.002, 0.05, 0.5, 1], 16)
            rates = np.repeat(rates, math.ceil(x.size / 16))[: x.size].reshape(shape)
            x[rng.random(shape) < rates] = value
    return x.astype(dtype)


@dataclass(frozen=True)
class Call:
    """A public function's name and arguments. Per-axis sizes are tuples, as the oracle needs.

    A family of functions with an oracle or with rules of its own is a subclass.
    """

    name: str
    rank: int
    options: dict = field(default_factory=dict)

    def with_options(self, **options):
        return replace(self, options=self.options | options)

    def with_window(self, **geometry):
        """The same sliding call with other windows, or with the nearest that it allows."""
        return self.with_options(**{"dilation": 1} | geometry)

    def takes(self, dtype):
        """Whether the input may have this dtype."""
        return True

    @property
    def arrays(self):
        """The options that are traced like `x`."""
        return {k: v for k, v in self.options.items() if isinstance(v, np.ndarray | jax.Array)}

    @property
    def slides(self):
        """Whether each output reads only cells near its own position."""
        return "kernel_size" in self.options and "fractional" not in self.name

    @property
    def has_indices(self):
        return self.name.endswith("_with_indices")

    @property
    def selects(self):
        """Whether each output is a copy of an input."""
        return any(word in self.name for word in ("max", "min", "median"))

    @property
    def linear(self):
        clamped = {"output_min", "output_max"} & set(self.options)
        return any(word in self.name for word in ("avg", "sum", "unpool", "blur")) and not clamped

    @property
    def widens(self):
        """Whether it computes on a float32 copy of a narrower input."""
        plain_sum = (
            any(word in self.name for word in ("avg", "sum")) and "weights" not in self.options
        )
        return not (self.selects or plain_sum)

    def served_by_kernels(self, dtype="float32"):
        """Whether the kernels are documented to serve this call."""
        name = jnp.dtype(dtype).name
        if "unpool" in self.name:
            return name in (*KERNEL_DTYPES, "int16", "uint16", "int32", "bool")
        return self.rank <= 3 and name in KERNEL_DTYPES and "fractional" not in self.name

    def function(self, implementation=None):
        """The call as a function of `x`, and of any replacements for its array options."""
        name = f"{self.name}{self.rank}d" if "global" in self.name else self.name

        def pool(x, **arrays):
            options = self.options | arrays
            return getattr(jaxpool, name)(x, **options, implementation=implementation)

        return pool

    def values_function(self, implementation=None):
        pool = self.function(implementation)
        return (lambda x, **arrays: pool(x, **arrays)[0]) if self.has_indices else pool

    def expected(self, x, **arrays):
        rank = {"rank": self.rank} if "global" in self.name else {}
        return getattr(oracle, self.name)(np.asarray(x), **(self.options | arrays), **rank)

    def rounding_steps(self, result, derivative=True):
        """Rounding errors add up like a random walk, and a power or a root magnifies them."""
        p = np.max(self.options.get("p", math.inf))
        magnified = max(p if derivative else 1, 1 / p) if math.isfinite(p) else 1
        return (4 + math.sqrt(result.taps)) * magnified

    def term_sizes(self, x, result):
        """For each result, the sum of the sizes of its terms."""
        norm = self.name in ("lp_pool", "global_gem_pool")
        return np.abs(result.values) if norm else result.tangent(x, absolute=True)

    def result_dtype(self, dtype):
        if self.selects:
            return jnp.dtype(dtype)
        reduce = jnp.sum if self.name.endswith("sum_pool") else jnp.mean
        return jax.eval_shape(reduce, jax.ShapeDtypeStruct((1,), dtype)).dtype


def assert_same(actual, expected):
    """Exactly equal, with NaN equal to NaN and the sign of a zero ignored."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape, f"shape {actual.shape} for {expected.shape}"
    if is_inexact(actual.dtype):
        actual, expected = oracle.widen(actual), oracle.widen(expected)
    np.testing.assert_array_equal(actual, expected)


def assert_rounded(actual, expected, sizes, steps):
    """Equal to a sum made in at least float32 and rounded once.

    Args:
        actual: The result under test.
        expected: The exact result.
        sizes: For each result, the sum of the sizes of its terms.
        steps: How many roundings of that sum may add up.
    """
    actual = np.asarray(actual)
    assert actual.shape == expected.shape, f"shape {actual.shape} for {expected.shape}"
    limits = jnp.finfo(actual.dtype)
    wide = limits if limits.bits >= 32 else jnp.finfo("float32")
    with np.errstate(over="ignore"):
        rounded = oracle.widen(expected.astype(actual.dtype))
    actual, finite = oracle.widen(actual), np.isfinite(rounded)
    np.testing.assert_array_equal(actual[~finite], rounded[~finite])
    actual, expected, sizes = actual[finite], expected[finite], sizes[finite]
    # XLA flushes what is subnormal in float32; float16's subnormals have a fixed spacing.
    floor = max(float(wide.tiny), float(limits.smallest_subnormal))
    allowed = float(limits.eps) / 2 * np.abs(expected) + steps * float(wide.eps) * sizes + floor
    wrong = ~(np.abs(actual - expected) <= allowed)
    assert not wrong.any(), f"{wrong.sum()} wrong: {actual[wrong][:5]} for {expected[wrong][:5]}"


def assert_values(call, x, actual, result):
    assert actual.dtype == call.result_dtype(x.dtype), f"{actual.dtype} from {x.dtype}"
    if call.selects or not is_inexact(actual.dtype):
        assert_same(actual, result.values)
        return
    sizes = call.term_sizes(x, result)
    assert_rounded(actual, result.values, sizes, call.rounding_steps(result, False))


def assert_outputs(call, x, outputs, result):
    """Compares what `call.function` gave, with any indices, with the oracle's result."""
    if call.has_indices:
        outputs, indices = outputs
        assert indices.dtype == np.int32
        assert_same(indices, result.indices)
    assert_values(call, x, outputs, result)


def assert_gradient(call, actual, cotangent, result):
    sizes = result.gradient(cotangent, absolute=True)
    assert_rounded(actual, result.gradient(cotangent), sizes, call.rounding_steps(result))


def assert_tangent(call, actual, direction, result):
    sizes = result.tangent(direction, absolute=True)
    assert_rounded(actual, result.tangent(direction), sizes, call.rounding_steps(result))


def training_step(pool):
    """Gives the result, and the gradient for a cotangent that differs between outputs."""

    def step(x, **arrays):
        y, backward = jax.vjp(lambda x: pool(x, **arrays), x)
        return y, backward(y)[0]

    return step


def assert_step(call, x, step):
    """Compares what `training_step` gave with the oracle."""
    (values, gradient), result = jax.device_get(step), call.expected(x)
    assert_values(call, x, values, result)
    assert_gradient(call, gradient, values, result)


def evaluate(call, x, implementation, cotangent=None, transform=jax.jit):
    """The values by each path, the indices and the gradient (or None), from one program."""
    pool = call.function(implementation)
    plain = replace(call, name=call.name.removesuffix("_with_indices")).function(implementation)

    def run(x, arrays, cotangent):
        def pair(x):
            return pool(x, **arrays) if call.has_indices else (pool(x, **arrays), None)

        if cotangent is None:
            values, indices = pair(x)
            gradient = None
        else:
            values, pull_back, indices = jax.vjp(pair, x, has_aux=True)
            [gradient] = pull_back(cotangent)
        # A maximum takes a path of its own when neither indices nor a gradient need its winner.
        return (values, plain(x, **arrays)) if call.selects else (values,), indices, gradient

    return transform(run)(x, call.arrays, cotangent)


def check(call, x, implementation, *, cotangents="normal", transform=jax.jit):
    """Compares values, indices and (unless `cotangents` is None) a gradient with the oracle's."""
    result = call.expected(x)
    cotangent = None
    if cotangents and is_inexact(x.dtype):
        cotangent = sample(result.values.shape, x.dtype, cotangents, seed=1)
    all_values, indices, gradient = evaluate(call, x, implementation, cotangent, transform)
    for values in all_values:
        assert_values(call, x, values, result)
    if call.has_indices:
        assert indices.dtype == np.int32
        assert_same(indices, result.indices)
    if cotangent is not None:
        assert gradient.dtype == x.dtype
        assert_gradient(call, gradient, cotangent, result)
