"""Seeded random pools of the kinds that become a runtime's own operators."""

import random

from comparison import LAYOUTS, Call, sample, shape_of

MODES = ("zeros", "reflect", "replicate", "circular", "symmetric")
SLIDING = ("max_pool", "max_pool", "avg_pool", "avg_pool", "avg_pool", "min_pool", "sum_pool")
OTHERS = ("adaptive_max_pool", "adaptive_avg_pool", "global_max_pool", "global_avg_pool")


def random_pools(seed, count, *, ranks=(1, 2, 2), dilations=(1,), wide=False):
    """Pairs of a call and its input. Only if `wide` is the padding more than half a window."""
    rng = random.Random(seed)
    for _ in range(count):
        rank, layout = rng.choice(ranks), rng.choice(LAYOUTS)
        name = rng.choice(SLIDING if rng.random() < 0.8 else OTHERS)
        sizes = [rng.randint(1, (24, 12, 5)[rank - 1]) for _ in range(rank)]
        options = {"layout": layout}
        if name in SLIDING:
            sizes, window = _sliding(rng, sizes, dilations, wide)
            options |= window | _treatment(rng, name, rank)
        elif "adaptive" in name:
            options["output_size"] = tuple(rng.randint(1, size + 1) for size in sizes)
        else:
            options["keepdims"] = True
        batch = rng.choice([(2,), (1,), (), (2, 3)])
        x = sample(shape_of(sizes, layout, batch, rng.choice([1, 3, 8])), seed=rng.randrange(999))
        yield Call(name, rank, options), x


def _sliding(rng, sizes, dilations, wide):
    """The options of the windows, and sizes at which the first window holds a cell."""
    axes = []
    for size in sizes:
        kernel, dilation = rng.choice([1, 2, 2, 3, 3, 3, 4, 5, 7]), rng.choice(dilations)
        span = dilation * (kernel - 1) + 1
        low, high = rng.randint(0, span // 2), rng.randint(0, span + 1 if wide else span // 2)
        pads = rng.choice([(0, 0), (span // 2, span // 2), (low, high), (low, high)])
        stride = rng.choice([1, 2, 2, 3, kernel])
        axes.append((max(size, span - sum(pads), dilation), kernel, stride, dilation, pads))
    sizes, kernels, strides, dilations, pads = zip(*axes, strict=True)
    return sizes, {
        "kernel_size": kernels,
        "stride": strides,
        "dilation": dilations,
        "padding": rng.choice([pads, pads, pads, pads, "SAME", "SAME_LOWER"]),
        "ceil_mode": rng.random() < 0.5,
    }


def _treatment(rng, name, rank):
    """What the padding holds, or whether it counts."""
    if rng.random() < 0.35:
        return {"padding_mode": rng.choice([*MODES, tuple(rng.choices(MODES, k=rank))])}
    if name != "avg_pool":
        return {}
    return rng.choice([{}, {}, *[{"count_include_pad": False}] * 3, {"divisor_override": 5}])
