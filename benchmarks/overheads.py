"""Rows for `axis` and for calls outside `jit`, each beside the call that it should cost like."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxpool
from benchmarks.cases import Case, Contender, Inputs, make_inputs
from benchmarks.programs import IMPLEMENTATIONS, common_options, compile_contender
from benchmarks.rows import Row

HEADS = 8


def _along_time(case: Case, name: str) -> list[Contender]:
    """Keys of shape `(B, T, H, D)`, beside the same memory as `(B, T, C)`."""
    if name not in IMPLEMENTATIONS or not case.last:
        return []
    pool, window = getattr(jaxpool, case.row.op), case.row.window
    options, flat = common_options(case, name), make_inputs(case)
    x, cotangent = jax.tree.map(
        lambda a: a.reshape(*a.shape[:2], HEADS, -1), (flat.x, flat.cotangent)
    )

    def by_axis(x: Any, _: None) -> Any:
        return pool(x, *window, axis=1, implementation=options["implementation"])

    return [
        compile_contender(name, by_axis, Inputs(x, cotangent, None)),
        compile_contender(f"{name} plain", lambda x, _: pool(x, *window, **options), flat, False),
    ]


def _outside_jit(case: Case, name: str) -> list[Contender]:
    """A small call as it is, beside the same call under `jit`."""
    if name not in IMPLEMENTATIONS or case.training:
        return []
    x, options = jnp.asarray(make_inputs(case).x), common_options(case, name)
    pool, window = getattr(jaxpool, case.row.op), case.row.window
    jitted = jax.jit(lambda x: pool(x, *window, **options))
    yardstick = Contender(f"{name} plain", lambda: jitted(x).block_until_ready())
    eager = Contender(name, lambda: pool(x, *window, **options).block_until_ready())
    return [replace(eager, read=lambda y: [np.asarray(y)]), yardstick]


GROUPS: dict[str, list[Row]] = {
    "axis": [
        Row("axis-avg", "avg_pool", (4, 512, 2048), (64, 64, 0), contenders=_along_time),
        Row("axis-max", "max_pool", (4, 512, 2048), (3, 2, 1), contenders=_along_time),
    ],
    "eager": [
        Row(f"eager-{kind}", f"{kind}_pool", (1, 4, 8, 8), (2, 2, 0), contenders=_outside_jit)
        for kind in ("max", "avg")
    ],
}
