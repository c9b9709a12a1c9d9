"""Times converted networks with jaxpool's drop-in for Flax, against those with Flax's pooling.

Run `python -m benchmarks.deployment onnxruntime` or `python -m benchmarks.deployment litert`. The
first needs the dependency group `dev`, and the second the group `litert`.
"""

import argparse
import itertools
import math
import statistics
import time
from collections.abc import Callable
from types import ModuleType

import jax
import numpy as np
from flax import nnx
from jax import Array

import jaxpool
from benchmarks import networks
from jaxpool.compat import flax as drop_in

# Each network, with the shape of one image.
NETWORKS = {
    networks.mnist: (1, 28, 28, 1),
    networks.vgg: (1, 32, 32, 3),
    networks.resnet: (1, 224, 224, 3),
    networks.densenet: (1, 56, 56, 256),
    networks.inception: (1, 35, 35, 192),
    networks.conv_relu_pool: (1, 64, 64, 3),
}

Function = Callable[[Array], Array]
Run = Callable[[], np.ndarray]


def model(network: Callable[..., Array], pooling: ModuleType, same: bool) -> Function:
    """The network with fixed weights and that module's pools, which may pad with `"SAME"`."""

    def pool(kind: str, x: Array, *window: int) -> Array:
        if kind == "global":
            return x.mean((1, 2))
        kernel, stride, padding = ((size, size) for size in window)
        padding = "VALID" if not window[2] else "SAME" if same else (padding, padding)
        function = getattr(pooling, f"{kind}_pool")
        return function(x, window_shape=kernel, strides=stride, padding=padding)

    def forward(x: Array) -> Array:
        rng = np.random.default_rng(0)

        def parameter(*shape: int) -> Array:
            scale = math.sqrt(math.prod(shape[:-1]) + 3)
            return jax.numpy.asarray(rng.standard_normal(shape, np.float32) / scale)

        return network(networks.Layers(True, pool, parameter), x)

    return forward


def in_onnxruntime(function: Function, x: np.ndarray) -> Run:
    import onnxruntime

    from jaxpool.compat.jax2onnx import to_onnx

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(
        to_onnx(function, [x.shape]).SerializeToString(), options
    )
    inputs = {session.get_inputs()[0].name: x}
    return lambda: session.run(None, inputs)[0]


def in_litert(function: Function, x: np.ndarray) -> Run:
    import tensorflow as tf
    from ai_edge_litert.interpreter import Interpreter
    from jax.experimental import jax2tf

    with jaxpool.default_implementation("reduce_window"):
        converted = tf.function(jax2tf.convert(function, with_gradient=False), autograph=False)
        concrete = converted.get_concrete_function(tf.TensorSpec(x.shape, x.dtype))
    content = tf.lite.TFLiteConverter.from_concrete_functions([concrete]).convert()
    interpreter = Interpreter(model_content=content, num_threads=1)
    interpreter.allocate_tensors()
    [given], [result] = interpreter.get_input_details(), interpreter.get_output_details()

    def run() -> np.ndarray:
        interpreter.set_tensor(given["index"], x)
        interpreter.invoke()
        return interpreter.get_tensor(result["index"])

    return run


RUNTIMES = {"onnxruntime": in_onnxruntime, "litert": in_litert}


def prepare(runtime: str, network: Callable[..., Array]) -> list[Run]:
    """The network with Flax's pooling and with the drop-in, whose results must agree."""
    x = np.random.default_rng(1).standard_normal(NETWORKS[network], np.float32)
    # jax2onnx drops the explicit padding of Flax's pools.
    same = runtime == "onnxruntime"
    runs = [RUNTIMES[runtime](model(network, pooling, same), x) for pooling in (nnx, drop_in)]
    np.testing.assert_allclose(runs[1](), runs[0](), rtol=1e-4, atol=1e-4)
    return runs


def alternate(runs: list[Run], seconds: float) -> list[float]:
    """The median time of each in milliseconds. They take turns, one call at a time."""
    durations: list[list[float]] = [[] for _ in runs]
    end = time.perf_counter() + seconds
    for run, times in itertools.cycle(zip(runs, durations, strict=True)):
        start = time.perf_counter()
        if start > end and times:
            break
        run()
        times.append(time.perf_counter() - start)
    return [1000 * statistics.median(times) for times in durations]


def main(argv: list[str] | None = None) -> None:
    by_name = {network.__name__: network for network in NETWORKS}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.deployment", description=__doc__)
    parser.add_argument("runtime", choices=RUNTIMES)
    parser.add_argument("--networks", nargs="+", choices=by_name, default=list(by_name))
    parser.add_argument("--seconds", type=float, default=1, help="the time spent on each network")
    args = parser.parse_args(argv)

    # The converters print a lot, so all of them run before the table starts.
    prepared = {name: prepare(args.runtime, by_name[name]) for name in args.networks}
    print(f"| network, in {args.runtime} | Flax, ms | jaxpool, ms | ratio |\n|---|---|---|---|")
    for name, runs in prepared.items():
        theirs, ours = alternate(runs, args.seconds)
        print(f"| {name} | {theirs:.3f} | {ours:.3f} | {ours / theirs:.2f} |")


if __name__ == "__main__":
    main()
