"""Arguments as users type them, and the errors for those that make no sense."""

import itertools
import re
from math import nan

import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from comparison import assert_same, sample

import jaxpool as jp

pytestmark = pytest.mark.quick

X = sample((2, 6, 8, 3))
INDICES = np.zeros(X.shape, np.int32)
COMPLEX = X.astype(np.complex64)
KEY = np.zeros(2, np.uint32)


def abstractly(function, *shape):
    """Calls `function` on an array too large to exist."""
    return jax.eval_shape(function, jax.ShapeDtypeStruct(shape, np.float32))


def traced(function, value=2):
    return jax.jit(function)(value)


SPELLINGS = {
    "rank_from_name": lambda: jp.max_pool2d(X, 3, 2, 1),
    "rank_from_layout": lambda: jp.max_pool(X, 3, 2, 1, layout="NHWC"),
    "rank_from_kernel": lambda: jp.max_pool(X, (3, 3), 2, 1),
    "rank_from_stride": lambda: jp.max_pool(X, 3, [2, 2], 1),
    "rank_from_padding": lambda: jp.max_pool(X, 3, 2, (1, (1, 1))),
    "rank_from_dilation": lambda: jp.max_pool(X, 3, 2, 1, dilation=(1, 1)),
    "keywords": lambda: jp.max_pool2d(x=X, kernel_size=3, stride=2, padding=1),
    "numpy_integers": lambda: jp.max_pool2d(X, np.int64(3), np.uint8(2), np.array(1)),
    "numpy_arrays": lambda: jp.max_pool(X, np.array([3, 3]), 2, np.ones((2, 2), int)),
    "numpy_entries": lambda: jp.max_pool(X, (np.int32(3), 3), 2, [np.array([1, 1]), [1, 1]]),
    "concrete_jax_array": lambda: jp.max_pool(X, jnp.array([3, 3]), 2, 1),
    "lower_case_padding": lambda: jp.max_pool2d(X, 3, 2, "same_lower"),
    "flag_as_integer": lambda: jp.max_pool2d(X, 3, 2, 1, ceil_mode=0),
    "numpy_flag": lambda: jp.max_pool2d(X, 3, 2, 1, ceil_mode=np.False_),
    "nested_lists": lambda: jp.max_pool2d(X.tolist(), 3, 2, 1),
    "float64_host_array": lambda: jp.max_pool2d(X.astype(float), 3, 2, 1),
    "static_under_jit": lambda: jax.jit(jp.max_pool2d, static_argnums=(1, 2, 3))(X, 3, 2, 1),
}


@pytest.mark.parametrize("spelling", SPELLINGS.values(), ids=SPELLINGS)
def test_spellings_of_one_call(spelling):
    assert_same(spelling(), oracle.max_pool(X, (3, 3), stride=2, padding=1).values)


@pytest.mark.parametrize("letters", ["L", "W", "HW", "DHW"])
def test_layout_names(letters):
    shape, rank = (2, 4, 6, 8, 10), len(letters)
    last = (*shape[: -rank - 1], *(n // 2 for n in shape[-rank - 1 : -1]), 10)
    first = (*shape[:-rank], *(n // 2 for n in shape[-rank:]))
    for name, expected in ((f"{letters}C", last), (f"C{letters}", first)):
        for layout in (name, f"N{name}", f"n{name.lower()}"):
            pooled = abstractly(lambda x, layout=layout: jp.sum_pool(x, 2, layout=layout), *shape)
            assert pooled.shape == expected


def test_none_keeps_an_adaptive_axis():
    assert abstractly(lambda x: jp.adaptive_avg_pool(x, (None, 9)), 2, 6, 8, 3).shape == (
        2,
        6,
        9,
        3,
    )


def test_pooled_size_on_every_small_axis():
    paddings = ["SAME", "SAME_LOWER", "VALID", *([pair] for pair in np.ndindex(3, 4))]
    grid = itertools.product(range(1, 7), (1, 2, 3, 5), (1, 2, 3), paddings, (1, 2), (False, True))
    for size, kernel, stride, padding, dilation, ceil_mode in grid:
        options = {"stride": stride, "padding": padding, "dilation": dilation}
        options["ceil_mode"] = ceil_mode
        expected = oracle.pooled_size((size,), (kernel,), **options)
        if expected == (0,):
            with pytest.raises(ValueError, match="does not fit"):
                jp.pooled_size((size,), kernel, **options)
        else:
            assert jp.pooled_size((size,), kernel, **options) == expected


def test_pooled_size_gives_python_integers():
    sizes = jp.pooled_size(np.int64(9), np.array([2, 3]))
    assert (sizes, set(map(type, sizes))) == ((4, 3), {int})


def refused(function, *arguments, says, **keywords):
    """A call, and the fragments that its error must hold, in order."""
    return pytest.param(function, arguments, keywords, says, id=f"{function.__name__}: {says}")


def assert_refused(kind, call, name, says):
    fragments = ".*".join(map(re.escape, says.split(" ... ")))
    with pytest.raises(kind, match=f"(?s)^{name}: .*{fragments}"):
        call()


BAD_VALUES = [
    refused(jp.max_pool2d, X, 0, says="kernel_size ... at least 1, got 0"),
    refused(jp.min_pool, X, (2, -1), says="kernel_size ... -1"),
    refused(jp.avg_pool2d, X, 2, 0, says="stride ... 0"),
    refused(jp.sum_pool2d, X, 2, dilation=0, says="dilation ... 0"),
    refused(jp.max_pool2d, X, 2, padding=-1, says="padding ... -1"),
    refused(jp.max_pool2d, X, 2, padding=[(0, -2), 0], says="padding ... -2"),
    refused(jp.max_pool2d, X, 2, padding=[(0, 1, 2), 0], says="padding ... (low, high)"),
    refused(jp.max_pool, X, (), says="kernel_size=() is empty"),
    refused(jp.adaptive_avg_pool2d, X, 0, says="output_size ... 0"),
    refused(jp.adaptive_max_pool, X, (None, -1), says="output_size ... -1"),
    refused(jp.max_unpool2d, X, INDICES, output_size=0, says="output_size ... 0"),
    refused(jp.fractional_max_pool2d, X, 2, 0, key=KEY, says="output_size ... 0"),
    refused(jp.pooled_size, (0, 4), 2, says="input_size ... 0"),
    # Shapes.
    refused(jp.max_pool2d, X[:, :0], 1, padding=1, says="empty spatial axis ... (2, 0, 8, 3)"),
    refused(jp.global_avg_pool2d, X[:, :0], says="empty spatial axis"),
    refused(jp.adaptive_max_pool2d, X[:, :0], 2, says="empty spatial axis"),
    refused(jp.max_pool2d, X[0, 0], 2, says="(8, 3) ... at least 3 axes ... x[..., None]"),
    refused(jp.avg_pool1d, 1.0, 1, layout="NCL", says="at least 2 axes ... x[None]"),
    refused(jp.max_pool2d, X, 3, dilation=3, says="dilation=(3, 3) does not fit ... (6, 8)"),
    refused(jp.max_pool2d, X, 4, layout="NCHW", says='read as NCHW ... layout="NHWC"'),
    refused(jp.pooled_size, (3,), 4, says="kernel_size=(4,) does not fit"),
    refused(jp.max_pool1d, [[1.0], [1.0, 2.0]], 1, says="x is not a rectangular array"),
    refused(jp.max_unpool2d, X, INDICES[0], output_size=9, says="indices has shape (6, 8, 3)"),
    refused(jp.fractional_max_pool2d, X, 3, 5, key=KEY, says="output_size=(5, 5) ... not fit"),
    # Ranks.
    refused(jp.max_pool, X, 2, says="rank ... max_pool2d ... kernel_size=(2, 2)"),
    refused(jp.max_pool_with_indices, X, 2, says="max_pool2d_with_indices"),
    refused(jp.avg_pool, X, 2, layout="channels_first", says="is not given"),
    refused(jp.adaptive_avg_pool, X, 2, says="output_size=(2, 2)"),
    refused(jp.global_max_pool, X, says="global_max_pool2d ... NHWC"),
    refused(jp.max_unpool, X, INDICES, output_size=9, says="max_unpool2d"),
    refused(jp.pooled_size, 8, 2, says="input_size as a tuple"),
    refused(jp.max_pool2d, X, (1, 2, 2, 1), says="name gives 2, kernel_size gives 4 ... batch"),
    refused(jp.max_pool3d, X, 2, layout="NHWC", says="name gives 3, layout gives 2"),
    refused(jp.avg_pool, X, (2, 2), (1,), says="kernel_size gives 2, stride gives 1"),
    refused(jp.max_pool1d, X, 2, padding=(1, 2), says="padding gives 2 ... [(low, high)]"),
    refused(jp.max_unpool2d, X, INDICES, output_size=X.shape, says="output_size gives 4"),
    # Strings.
    refused(jp.max_pool2d, X, 2, padding="full", says="padding='full' ... SAME_LOWER"),
    refused(jp.max_pool2d, X, 2, layout="NHCW", says="layout='NHCW' ... NCHW"),
    refused(jp.max_pool2d, X, 2, implementation="cudnn", says="implementation='cudnn' ... xla"),
    # Options of single functions.
    refused(jp.avg_pool2d, X, 2, divisor_override=0, says="divisor_override=0 ... None"),
    refused(jp.avg_pool2d, X, 2, divisor_override=2**31, says="divisor_override=2147483648"),
    refused(jp.lp_pool2d, X, 10**400, 2, says="p is too large"),
    *[refused(jp.lp_pool2d, X, p, 2, says=f"p={p} must") for p in (0, -1, nan, 1e-6, 1025)],
    refused(jp.avg_pool2d, X, 2, output_min=nan, says="output_min=nan"),
    refused(jp.avg_pool2d, X, 2, output_max=[0, nan, 0], says="output_max= ... NaN"),
    refused(jp.avg_pool2d, X, 2, output_min=[0, 2, 0], output_max=1, says="above output_max=1"),
    refused(jp.avg_pool2d, X, 2, output_min=X[0, 0], says="output_min ... spatial axis ... (C,)"),
    refused(jp.avg_pool2d, X, 2, output_max=X[0, 0, 0], layout="NCHW", says="(C, 1, 1)"),
    refused(jp.max_pool2d, X, 2, mask=INDICES[..., 0], says="(2, 6, 8) ... mask[..., None]"),
    refused(jp.global_avg_pool2d, X, mask=INDICES[:, :2], says="mask has shape (2, 2, 8, 3)"),
    refused(jp.sum_pool2d, X[:1], 2, mask=INDICES, says="mask ... does not broadcast"),
    refused(jp.fractional_max_pool2d, X, 2, 3, says="exactly one of key and samples"),
    refused(jp.fractional_max_pool2d, X, 2, 3, key=KEY, samples=0.5, says="exactly one"),
    refused(jp.fractional_max_pool2d, X, 2, 3, samples=1.0, says="samples must lie in [0, 1)"),
    refused(jp.fractional_max_pool2d, X, 2, 3, samples=nan, says="samples ... nan"),
    refused(jp.fractional_max_pool2d, X, 2, 3, samples=np.zeros(3), says="(*batch, C, rank)"),
    # Numbers that int32 cannot hold.
    refused(jp.max_pool2d, X, 2**16, padding=2**15, says="a window ... 2**31"),
    refused(jp.avg_pool2d, X, 1, padding=2**15, says="a plane ... 2**31"),
    refused(jp.max_pool1d, X, 1, 2**30, 2**30, says="padding ... 2**31"),
    refused(jp.adaptive_avg_pool2d, X, 2**16, says="a plane ... 2**31"),
    refused(jp.max_unpool2d, X, INDICES, output_size=2**16, says="a plane ... 2**31"),
    refused(jp.max_pool1d, [[2**32], [1]], 2, says="x holds 4294967296 ... jax_enable_x64"),
    refused(jp.avg_pool1d, np.array([[-(2**40)]]), 1, says="x holds -1099511627776"),
    refused(jp.max_unpool1d, [[2**32]], [[0]], output_size=1, says="values holds 4294967296"),
]

BAD_TYPES = [
    refused(jp.max_pool2d, X, 2.0, says="kernel_size takes integers, got 2.0"),
    refused(jp.max_pool2d, X, True, says="kernel_size ... True"),
    refused(jp.max_pool2d, X, None, says="kernel_size ... None"),
    refused(jp.max_pool2d, X, "2", says="kernel_size ... '2'"),
    refused(jp.max_pool2d, X, {2, 3}, says="kernel_size ... set"),
    refused(jp.max_pool2d, X, np.ones(2), says="kernel_size ... 1.0"),
    refused(jp.max_pool2d, X, 2, (1, np.True_), says="stride ... True"),
    refused(jp.max_pool2d, X, 2, "SAME", says="stride ... 'SAME'"),
    refused(jp.max_pool2d, X, 2, padding=0.5, says="padding ... 0.5"),
    refused(jp.max_pool2d, X, 2, padding=None, says="padding ... None"),
    refused(jp.max_pool2d, X, 2, ceil_mode="no", says="ceil_mode must be True or False"),
    refused(jp.max_pool2d, X, 2, layout=1, says="layout must be a string"),
    refused(jp.avg_pool2d, X, 2, count_include_pad=None, says="count_include_pad ... None"),
    refused(jp.avg_pool2d, X, 2, divisor_override=2.0, says="divisor_override ... 2.0"),
    refused(jp.global_avg_pool2d, X, keepdims=2, says="keepdims ... 2"),
    refused(jp.adaptive_avg_pool2d, X, 0.5, says="output_size ... 0.5"),
    refused(jp.lp_pool2d, X, (2, 2), 2, says="p must be a real number"),
    refused(jp.max_pool2d, (X, INDICES), 2, says="pair ... Unpack"),
    refused(jp.avg_pool2d, (X.astype("u1"), INDICES), 2, says="pair ... Unpack"),
    refused(jp.max_pool2d, {"image": X}, 2, says="got a dict"),
    refused(jp.fractional_max_pool2d, X, 2, 3, key=lambda: KEY, says="key=rngs()"),
    refused(jp.lp_pool2d, X, True, 2, says="p ... True"),
    refused(jp.max_pool2d, None, 2, says="x must be an array ... NoneType"),
    refused(jp.max_pool2d, np.ma.masked_less(X, 0), 2, says="x is a NumPy masked array ... mask="),
    refused(jp.max_pool2d, X.astype(str), 2, says="x must be an array"),
    refused(jp.avg_pool2d, X.astype(jnp.float8_e4m3fn), 2, says="float8_e4m3fn"),
    *[refused(f, COMPLEX, 2, says="complex64") for f in (jp.max_pool2d, jp.min_pool2d)],
    refused(jp.max_pool2d_with_indices, COMPLEX, 2, says="complex64 ... jnp.abs(x)"),
    refused(jp.adaptive_max_pool2d, COMPLEX, 2, says="complex64"),
    refused(jp.global_max_pool2d, COMPLEX, says="complex64"),
    refused(jp.fractional_max_pool2d, COMPLEX, 2, 2, key=KEY, says="complex64"),
    refused(jp.lp_pool2d, COMPLEX, 2, 2, says="complex64"),
    refused(jp.avg_pool2d, COMPLEX, 2, output_min=0, says="complex64 ... output_min"),
    refused(jp.avg_pool2d, X, 2, output_max=1j, says="output_max has dtype complex"),
    refused(jp.avg_pool2d, X, 2, mask=X, says="mask ... float32 ... mask != 0"),
    refused(jp.max_unpool2d, INDICES, X, output_size=9, says="float32 ... (values, indices)"),
    refused(jp.fractional_max_pool2d, X, 2, 2, key=0, says="jax.random.key(0)"),
    refused(jp.fractional_max_pool2d, X, 2, 2, key=np.stack([KEY] * 2), says="one PRNG key"),
]


@pytest.mark.parametrize(("function", "arguments", "keywords", "says"), BAD_VALUES)
def test_bad_values(function, arguments, keywords, says):
    assert_refused(ValueError, lambda: function(*arguments, **keywords), function.__name__, says)


@pytest.mark.parametrize(("function", "arguments", "keywords", "says"), BAD_TYPES)
def test_bad_types(function, arguments, keywords, says):
    assert_refused(TypeError, lambda: function(*arguments, **keywords), function.__name__, says)


STATIC = [
    (jp.max_pool2d, {"kernel_size": 2}, ["kernel_size", "stride", "padding", "dilation"]),
    (jp.avg_pool2d, {"kernel_size": 2}, ["ceil_mode", "count_include_pad", "divisor_override"]),
    (jp.lp_pool2d, {"kernel_size": 2, "p": 2}, ["p", "layout", "implementation"]),
    (jp.adaptive_avg_pool2d, {}, ["output_size"]),
    (jp.global_max_pool2d, {}, ["keepdims"]),
]


@pytest.mark.parametrize(
    ("function", "fixed", "name"),
    [(f, fixed, name) for f, fixed, names in STATIC for name in names],
)
def test_a_traced_static_argument(function, fixed, name):
    def call():
        traced(lambda value: function(X, **fixed | {name: value}))

    assert_refused(TypeError, call, function.__name__, f"{name} is traced ... static_argnames")


def test_a_traced_entry_of_a_tuple():
    def call():
        jax.jit(jp.max_pool)(X, (2, 2))

    assert_refused(TypeError, call, "max_pool", "kernel_size is traced ... static_argnames")


def test_a_wrong_layout_is_spelled_out():
    with pytest.raises(ValueError, match="does not fit") as error:
        abstractly(lambda x: jp.max_pool2d(x, 5), 8, 3, 32, 32)
    assert str(error.value) == (
        "max_pool2d: kernel_size=(5, 5) does not fit the padded input (3, 32). x has shape "
        '(8, 3, 32, 32), read as NHWC; if it is channels first, pass layout="NCHW".'
    )


def test_the_largest_plane():
    assert abstractly(jp.global_max_pool1d, 2**31 - 1, 1).shape == (1,)
    with pytest.raises(ValueError, match=r"^global_max_pool2d: a plane .* 2\*\*31"):
        abstractly(jp.global_max_pool2d, 2**16, 2**15, 1)


def test_concrete_bounds_are_checked_under_jit():
    low, high = jnp.ones(3), jnp.zeros(())
    with pytest.raises(ValueError, match="is above output_max"):
        traced(lambda x: jp.avg_pool2d(x, 2, output_min=low, output_max=high), X)


def test_a_wrong_argument_list_names_the_function_called():
    with pytest.raises(TypeError, match=r"^max_unpool2d\(\) takes 2 positional"):
        jp.max_unpool2d(X, INDICES, 2)
    with pytest.raises(TypeError, match=r"^max_pool2d\(\) .* 'strides'"):
        jp.max_pool2d(X, 2, strides=2)


@pytest.mark.parametrize(
    ("x", "kernel", "says"),
    [(INDICES, (2, 2), "int32"), (X[..., None], (1, 1, 1, 1), "3 spatial axes")],
)
def test_the_kernels_say_why_they_cannot_serve(x, kernel, says, native):
    def call():
        jp.max_pool(x, kernel, implementation="native")

    assert_refused(NotImplementedError, call, "max_pool", f'{says} ... "xla"')


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: jp.max_pool2d(x, 2, return_indices=True), "max_pool2d.*_with_indices"),
        (lambda x: jp.avg_pool2d(x, 2, strides=1), "avg_pool2d.*It is stride here"),
        (lambda x: jp.max_pool2d(x, window_shape=(2, 2)), "It is kernel_size here"),
        (lambda x: jp.max_pool2d(x, 3, 2, 1, 2), "max_pool2d.*go by keyword"),
        (lambda x: jp.max_unpool2d(x, x, 2), "max_unpool2d.*output_size=.*no window"),
    ],
)
def test_the_habits_of_other_libraries_get_a_hint(call, message):
    with pytest.raises(TypeError, match=message):
        call(np.ones((4, 4, 1), np.float32))


@pytest.mark.parametrize(
    ("value", "says"), [({"image": X}, "got a dict"), ((X, INDICES), "pair of results")]
)
def test_containers_under_jit(value, says):
    with pytest.raises(TypeError, match=f"^avg_pool2d: x .*{says}"):
        traced(lambda x: jp.avg_pool2d(x, 2), value)
