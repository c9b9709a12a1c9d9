"""Rows for boxes and segments: the head of a detector, and the readout of a batch of graphs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxpool
from benchmarks.cases import Case, Contender, Inputs, noise
from benchmarks.peers import THREADS
from benchmarks.programs import common_options, compile_contender
from benchmarks.rows import Row, Shape

# The reference would take minutes.
TUNED = ("default", "xla", "native")
FEATURES, BOXES, BINS = (2, 256, 200, 272), 512, 7
STRIDES = (4, 8, 16, 32)
NODES, SEGMENTS = (1, 128, 100_000), 2000


def _inputs(case: Case, result: Shape, extra: Any) -> Inputs:
    cotangent = noise(result, "float32", offset=1000) if case.training else None
    return Inputs(noise(case.input_shape, "float32"), cotangent, extra)


def _torch_contender(name: str, call: Callable[[Any], Any], inputs: Inputs) -> Contender:
    import torch

    torch.set_num_threads(THREADS)
    trains = inputs.cotangent is not None
    x = jax.tree.map(lambda array: torch.from_numpy(array).requires_grad_(trains), inputs.x)

    def run() -> list[Any]:
        y = call(x)
        if not trains:
            return [y]
        return [y, *torch.autograd.grad(y, jax.tree.leaves(x), torch.from_numpy(inputs.cotangent))]

    return Contender(name, run, lambda results: [y.detach().numpy() for y in results])


def _channels_first(case: Case, inputs: Inputs, make: Callable[[Inputs], Contender]) -> Contender:
    """Gives a peer its own layout, so that it is not timed on a conversion."""
    if not case.last:
        return make(inputs)
    arrays = inputs.x, inputs.cotangent
    moved = jax.tree.map(lambda a: np.ascontiguousarray(np.moveaxis(a, -1, 1)), arrays)
    peer = make(Inputs(*moved, inputs.extra))
    return replace(peer, read=lambda result: [np.moveaxis(a, 1, -1) for a in peer.read(result)])


@dataclass(frozen=True)
class Boxes:
    """The contenders for boxes of 4 to 50 cells a side. A `sampling_ratio` of 0 is adaptive."""

    sampling_ratio: int = 0

    def __call__(self, case: Case, name: str) -> list[Contender]:
        row, rng = case.row, np.random.default_rng(0)
        if name not in (*TUNED, "torchvision", "onnxruntime"):
            return []
        lengths = rng.uniform(4, 50, (BOXES, 2))
        low = rng.uniform(0, np.array(row.sizes[::-1]) - lengths)
        boxes = np.hstack([low, low + lengths]).astype(np.float32)
        images = np.sort(rng.integers(row.shape[0], size=BOXES, dtype=np.int32))
        inputs = _inputs(case, case.arrange(BOXES, row.shape[1], row.outs), (boxes, images))
        options = {} if row.selects else {"sampling_ratio": self.sampling_ratio, "aligned": True}
        if name == "torchvision":
            return [_channels_first(case, inputs, partial(self._torchvision, row, options))]
        if name == "onnxruntime":
            serves = not (case.training or row.selects)
            return [_channels_first(case, inputs, partial(self._onnx, row))] if serves else []
        pool = jaxpool.roi_max_pool if row.selects else jaxpool.roi_align
        options |= common_options(case, name)

        def call(x: Any, extra: Any) -> Any:
            return pool(x, extra[0], row.outs, batch_indices=extra[1], **options)

        return [compile_contender(name, call, inputs)]

    def _torchvision(self, row: Row, options: dict[str, Any], inputs: Inputs) -> Contender:
        import torch
        from torchvision import ops

        pool = ops.roi_pool if row.selects else ops.roi_align
        rois = torch.from_numpy(np.column_stack(inputs.extra[::-1]).astype(np.float32))
        return _torch_contender("torchvision", lambda x: pool(x, rois, row.outs, **options), inputs)

    def _onnx(self, row: Row, inputs: Inputs) -> Contender:
        session = roi_align_session(row.outs, self.sampling_ratio, aligned=True)
        binding = session.io_binding()
        boxes, images = inputs.extra
        arrays = {"x": inputs.x, "boxes": boxes, "images": images.astype(np.int64)}
        for name, array in arrays.items():
            binding.bind_cpu_input(name, array)
        binding.bind_output("y")

        def run(keep_alive: object = arrays) -> None:
            session.run_with_iobinding(binding)

        return Contender("onnxruntime", run, lambda _: binding.copy_outputs_to_cpu())


def pyramid(case: Case, name: str) -> list[Contender]:
    """Four levels, and boxes of 32 to 640 pixels. The yardstick pools them all from the finest."""
    row, rng = case.row, np.random.default_rng(0)
    if name not in (*TUNED, "torchvision"):
        return []
    image = [STRIDES[0] * size for size in row.sizes]
    sides = np.exp(rng.uniform(np.log(32), np.log(640), (BOXES, 1)))
    lengths = sides * rng.uniform(0.8, 1.25, (BOXES, 2))
    low = rng.uniform(0, image[::-1] - lengths)
    boxes = np.hstack([low, low + lengths]).astype(np.float32)
    images = np.arange(BOXES, dtype=np.int32) * row.shape[0] // BOXES
    finest = _inputs(case, case.arrange(BOXES, row.shape[1], row.outs), (boxes, images))
    shapes = [case.arrange(*row.shape[:2], [size // s for size in image]) for s in STRIDES]
    inputs = replace(finest, x=[noise(shape, "float32") for shape in shapes])
    if name == "torchvision":
        return [_channels_first(case, inputs, partial(_torchvision_pyramid, row, image))]
    options = common_options(case, name) | {"output_size": row.outs, "sampling_ratio": 2}
    scales = [1 / stride for stride in STRIDES]

    def call(levels: Any, extra: Any) -> Any:
        given = options | {"batch_indices": extra[1], "spatial_scales": scales}
        return jaxpool.multiscale_roi_align(levels, extra[0], **given)

    def plain(x: Any, extra: Any) -> Any:
        given = options | {"batch_indices": extra[1], "spatial_scale": scales[0]}
        return jaxpool.roi_align(x, extra[0], **given)

    yardstick = compile_contender(f"{name} plain", plain, finest, checked=False)
    return [compile_contender(name, call, inputs), yardstick]


def _torchvision_pyramid(row: Row, image: list[int], inputs: Inputs) -> Contender:
    import torch
    from torchvision import ops

    names, batch = list(map(str, STRIDES)), row.shape[0]
    pool = ops.MultiScaleRoIAlign(names, row.outs, sampling_ratio=2)
    boxes = list(torch.from_numpy(inputs.extra[0]).chunk(batch))

    def call(levels: Any) -> Any:
        return pool(dict(zip(names, levels, strict=True)), boxes, [image] * batch)

    return _torch_contender("torchvision", call, inputs)


def roi_align_session(outs: Shape, sampling_ratio: int, aligned: bool, scale: float = 1.0) -> Any:
    """ONNX Runtime on one `RoiAlign`, from `x`, `boxes` and `images` to `y`."""
    import onnxruntime
    from onnx import TensorProto, helper

    kinds = {"x": TensorProto.FLOAT, "boxes": TensorProto.FLOAT, "images": TensorProto.INT64}
    node = helper.make_node(
        "RoiAlign",
        list(kinds),
        ["y"],
        output_height=outs[0],
        output_width=outs[1],
        sampling_ratio=sampling_ratio,
        spatial_scale=scale,
        coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
    )
    operands = [helper.make_tensor_value_info(name, kind, None) for name, kind in kinds.items()]
    result = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    graph = helper.make_graph([node], "boxes", operands, [result])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )


@dataclass(frozen=True)
class Segments:
    """The contenders for segments. Nodes lie along the rows, so there is only channels last."""

    shuffled: bool

    def __call__(self, case: Case, name: str) -> list[Contender]:
        row = case.row
        if name not in (*TUNED, "pytorch", "formula") or not case.last:
            return []
        ids = np.random.default_rng(0).integers(SEGMENTS, size=row.sizes, dtype=np.int32)
        ids = ids if self.shuffled else np.sort(ids)
        inputs = _inputs(case, case.arrange(1, row.shape[1], row.outs), ids)
        if name == "pytorch":
            return [_torch_contender(name, call, inputs) for call in self._torch_calls(row, ids)]

        def call(x: Any, ids: Any) -> Any:
            if name == "formula":
                return self._formula(row, x[0], ids)[None]
            return getattr(jaxpool, row.op)(x, ids[None], SEGMENTS, **common_options(case, name))

        return [compile_contender(name, call, inputs)]

    def _formula(self, row: Row, x: Any, ids: Any) -> Any:
        reduce = jax.ops.segment_max if row.selects else jax.ops.segment_sum
        options = {"num_segments": SEGMENTS, "indices_are_sorted": not self.shuffled}
        y = reduce(x, ids, **options)
        if row.op == "segment_avg_pool":
            y /= jnp.maximum(reduce(jnp.ones_like(x[:, :1]), ids, **options), 1)
        return y

    def _torch_calls(self, row: Row, ids: np.ndarray) -> list[Callable[[Any], Any]]:
        """What PyTorch Geometric calls, and the other ways that PyTorch offers."""
        import torch

        index = torch.from_numpy(ids).long()
        shape = (SEGMENTS, row.shape[1])
        how = {"segment_sum_pool": "sum", "segment_avg_pool": "mean"}.get(row.op, "amax")

        def scatter(x: Any) -> Any:
            spread = index[:, None].expand_as(x)
            return x.new_zeros(shape).scatter_reduce_(0, spread, x, how, include_self=False)

        def add(x: Any) -> Any:
            total = x.new_zeros(shape).index_add_(0, index, x)
            return total / index.bincount().clamp(min=1)[:, None] if how == "mean" else total

        calls = [scatter] if row.selects else [scatter, add]
        return [lambda x, call=call: call(x.squeeze(0))[None] for call in calls]


GROUPS: dict[str, list[Row]] = {
    "boxes": [
        Row("roi-align", "roi_align", FEATURES, output=BINS, contenders=Boxes(2)),
        Row("roi-align-adaptive", "roi_align", FEATURES, output=BINS, contenders=Boxes()),
        Row("roi-pyramid", "multiscale_roi_align", FEATURES, output=BINS, contenders=pyramid),
        Row("roi-max", "roi_max_pool", FEATURES, output=BINS, contenders=Boxes()),
    ],
    "segments": [
        Row(
            f"segment-{kind}-{order}",
            f"segment_{kind}_pool",
            NODES,
            output=SEGMENTS,
            contenders=Segments(shuffled=order == "shuffled"),
        )
        for kind in ("sum", "avg", "max")
        for order in ("sorted", "shuffled")
    ],
}
