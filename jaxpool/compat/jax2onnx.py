"""Converts a model that calls jaxpool to ONNX. It needs the package jax2onnx."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

try:
    import jax2onnx
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "jaxpool.compat.jax2onnx needs the package jax2onnx. Run: pip install jax2onnx",
        name=error.name,
    ) from error

from jaxpool._src.converters.optimizer import guarded_optimizer
from jaxpool._src.converters.plugin import converting

__all__ = ["to_onnx"]


def to_onnx(
    fn: Callable[..., Any],
    inputs: Sequence[Any],
    input_params: Mapping[str, object] | None = None,
    model_name: str = "jax_model",
    opset: int = 21,
    **options: Any,
) -> Any:
    """`jax2onnx.to_onnx`, with ONNX's own pooling nodes for the calls of jaxpool.

    The results are jaxpool's wherever the input is finite. NaN and infinities follow the runtime,
    except in a call with `implementation="lax"`, which keeps them and is slower.

    Args:
        fn: The function or module to convert.
        inputs: A shape or a `jax.ShapeDtypeStruct` for each argument. A size may be a name.
        input_params: Keyword arguments of `fn` that become inputs of the model.
        model_name: The name of the graph.
        opset: The version of ONNX's operators. Above 21, ONNX Runtime has no `RoiAlign`, so
            `roi_align` becomes simpler nodes.
        **options: The other arguments of `jax2onnx.to_onnx`, such as `return_mode="file"` and
            `output_path`.

    Returns:
        What `jax2onnx.to_onnx` returns, which by default is an `onnx.ModelProto`.

    Raises:
        NotImplementedError: If a call of jaxpool cannot be converted. No file is written then.
    """
    with converting(opset, bool(options.get("enable_double_precision"))), guarded_optimizer():
        return jax2onnx.to_onnx(fn, inputs, input_params, model_name, opset, **options)
