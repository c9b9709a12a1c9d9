"""Average pooling of quantized integers: sliding and adaptive."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxpool._src import primitives, runtimes, stepwise
from jaxpool._src import static_args as args
from jaxpool._src.array_args import Operand
from jaxpool._src.avg_pooling import as_divisor
from jaxpool._src.caller import public, value_error
from jaxpool._src.cells import int32
from jaxpool._src.compat import is_static, require_when_called, surely_at_least
from jaxpool._src.emulation import Arithmetic, Average
from jaxpool._src.integers import Wide, rounded_quotient, saturate, wide_quotient
from jaxpool._src.planning import Plan, adaptive_plan, sliding_plan
from jaxpool._src.quantized_args import Quantization, aligned, as_quantized, checked_quantization
from jaxpool._src.staging import staged
from jaxpool._src.static_args import Int, OutputSize, Padding, PerAxis
from jaxpool._src.window import Divisor

# At this ratio of scales any non-zero sum saturates, and no product overflows yet.
_SATURATING_RATIO = 2.0**64


def _exact(average: Average) -> Array:
    """On the input's scale and zero point: the one case that has a kernel of its own."""
    return primitives.quantized_mean(
        average.x, average.zero_point, plan=average.plan, divisor=average.divisor
    )


def _exact_shifted(average: Average) -> Array:
    mean = rounded_quotient(average.centred_sums(), average.divisors())
    return saturate(mean + average.output_zero_point, average.x.dtype)


def _exact_int32(average: Average) -> Array:
    """Sums the two 16-bit halves apart, since neither sum can then overflow."""
    halves = Wide.of(average.x).minus(average.zero_point)
    sums = Wide(*(primitives.window_sum(half, plan=average.plan, divisor=1) for half in halves))
    return wide_quotient(sums, average.divisors()).plus(average.output_zero_point).saturated()


def _rescaled(average: Average) -> Array:
    # Dividing last keeps ties exact where the scales differ by a power of two.
    ratio = jnp.minimum(stepwise.divide(average.scale, average.output_scale), _SATURATING_RATIO)
    steps = stepwise.multiply(average.centred_sums().astype(np.float32), ratio)
    steps = stepwise.divide(steps, average.divisors().astype(np.float32))
    return average.rounded_then_shifted(steps)


@staged
def _quantized_avg_pool(
    x: Array, given: Quantization, *, plan: Plan, divisor: Divisor, arithmetic: Arithmetic
) -> Array:
    def parameter(*choices: Any) -> Array:
        first = next(choice for choice in choices if choice is not None)
        return aligned(jnp.asarray(first), x.ndim, x.dtype)

    average = Average(
        x,
        plan,
        divisor,
        zero_point=parameter(given.zero_point),
        output_zero_point=parameter(given.output_zero_point, given.zero_point),
        scale=parameter(given.scale, np.float32(1)),
        output_scale=parameter(given.output_scale, given.scale, np.float32(1)),
    )
    y = arithmetic(average)
    for bound, keep in ((given.output_min, jnp.maximum), (given.output_max, jnp.minimum)):
        if bound is not None:
            y = keep(y, parameter(bound).astype(x.dtype))
    return y


def _require_small_windows(x: Operand, plan: Plan) -> None:
    """Refuses windows whose sums could overflow int32."""
    bits = 23 if x.dtype.itemsize == 1 else 15
    cells = plan.window.cells
    if surely_at_least(2**bits - 1, cells):
        return
    error = value_error(
        f"a window of shape {plan.window.kernels} has {cells} cells, and the limit for {x.dtype} "
        f"is 2**{bits} - 1. Use a smaller kernel_size or a larger output_size, or dequantize and "
        "use avg_pool."
    )
    if is_static(cells):
        raise error
    require_when_called(int32(cells) < 2**bits, str(error))


def _pool(
    x: Operand,
    plan: Plan,
    divisor: Divisor,
    given: Quantization,
    emulate: Any,
    operators: dict[str, runtimes.Operator],
) -> Array:
    _require_small_windows(x, plan)
    given = checked_quantization(given, x, plan.window)
    arithmetic: Arithmetic
    if runtime := args.choice("emulate", emulate, operators):
        runtimes.require_served(runtime, operators[runtime], x, plan.window, divisor, given)
        arithmetic, feature = operators[runtime].arithmetic, f'emulate="{runtime}"'
    elif x.dtype == np.int32:
        arithmetic, feature = _exact_int32, "int32"
    elif given.output_scale is not None:
        arithmetic, feature = _rescaled, "output_scale"
    elif given.output_zero_point is not None:
        arithmetic, feature = _exact_shifted, "output_zero_point"
    else:
        arithmetic, feature = _exact, None
    if feature and plan.implementation == "native":
        raise NotImplementedError(
            f'{plan.caller}: implementation="native" cannot serve this call: there is no kernel '
            f'for {feature}. Leave implementation unset, or pass "xla".'
        )
    return _quantized_avg_pool(x, given, plan=plan, divisor=divisor, arithmetic=arithmetic)


@public
def quantized_avg_pool(
    x: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    *,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: Int | None = None,
    zero_point: ArrayLike,
    scale: ArrayLike | None = None,
    output_scale: ArrayLike | None = None,
    output_zero_point: ArrayLike | None = None,
    output_min: ArrayLike | None = None,
    output_max: ArrayLike | None = None,
    emulate: str | None = None,
    layout: str | None = None,
    implementation: str | None = None,
) -> Array:
    """The average of each sliding window of quantized integers.

    An integer `q` stands for `scale * (q - zero_point)`, and padding for the real value 0. Without
    `output_scale` and `emulate` the result is exact, and a tie goes to an even number of steps from
    the zero point. Scales, zero points and bounds are scalars, or have one value for each channel
    or example.

    Args:
        x: `uint8`, `int8`, `int16` or `int32`, with the shape that `avg_pool` takes.
        kernel_size: As in `avg_pool`, like `stride`, `padding`, `dilation`, `ceil_mode`,
            `count_include_pad`, `divisor_override`, `layout` and `implementation`. A window has
            fewer than 2**23 cells for 8-bit input, and 2**15 otherwise.
        zero_point: The integer that stands for 0.
        scale: The real size of one step. Only `output_scale` and some emulations need it.
        output_scale: The result's scale, if it is not `scale`. It is applied in float32, which can
            move a result by 1 next to a tie. It is refused for `int32`.
        output_zero_point: The result's zero point, if it is not `zero_point`.
        output_min: An integer lower bound on the result.
        output_max: An integer upper bound on the result.
        emulate: `"torch"`, `"xnnpack"`, `"litert"` or `"onnxruntime"`, to round as that runtime
            does, bit for bit. A call that the runtime has no operator for is refused.

    Returns:
        An array with the layout and dtype of `x`, saturated to that dtype's range.

    Examples:
        >>> x = jnp.array([[138], [138]], jnp.uint8)
        >>> jaxpool.quantized_avg_pool(x, (2,), padding=1, zero_point=128)[:, 0].tolist()
        [133, 133]
    """
    x = as_quantized(x)
    plan = sliding_plan(
        x, kernel_size, stride, padding, dilation, ceil_mode, layout, implementation
    )
    divisor = as_divisor(count_include_pad, divisor_override)
    given = Quantization(zero_point, scale, output_scale, output_zero_point, output_min, output_max)
    return _pool(x, plan, divisor, given, emulate, runtimes.SLIDING)


@public
def quantized_adaptive_avg_pool(
    x: ArrayLike,
    output_size: OutputSize,
    *,
    zero_point: ArrayLike,
    scale: ArrayLike | None = None,
    output_scale: ArrayLike | None = None,
    output_zero_point: ArrayLike | None = None,
    output_min: ArrayLike | None = None,
    output_max: ArrayLike | None = None,
    emulate: str | None = None,
    layout: str | None = None,
    implementation: str | None = None,
) -> Array:
    """The average of each of a given number of bins of quantized integers.

    `output_size` is as in `adaptive_avg_pool`, and 1 gives global pooling. All other arguments, and
    the result, are as in `quantized_avg_pool`.

    Examples:
        >>> x = jnp.array([[1], [2], [3], [4], [5]], jnp.int8)
        >>> jaxpool.quantized_adaptive_avg_pool(x, (3,), zero_point=0)[:, 0].tolist()
        [2, 3, 4]
    """
    x = as_quantized(x)
    plan = adaptive_plan(x, output_size, layout, implementation)
    given = Quantization(zero_point, scale, output_scale, output_zero_point, output_min, output_max)
    return _pool(x, plan, "real", given, emulate, runtimes.ADAPTIVE)
