"""`axis`, and a padding mode for each axis."""

from dataclasses import dataclass

from comparison import Call

import jaxpool
from catalogue.core import WINDOW, mask_for

# What leaves the width alone.
_UNPOOLED = {"kernel_size": 1, "stride": 1, "padding": 0, "dilation": 1}


@dataclass(frozen=True)
class AlongHeight(Call):
    """The oracle pools the width with windows of one cell. jaxpool gets only the height's axis."""

    def with_window(self, **geometry):
        firsts = {k: v[0] if isinstance(v, tuple) else v for k, v in geometry.items()}
        return self.with_options(**{k: (v, _UNPOOLED[k]) for k, v in firsts.items()})

    def function(self, implementation=None):
        options = {k: v[:1] if k in _UNPOOLED else v for k, v in self.options.items()}
        first = options.pop("layout", None) in ("channels_first", "HW")
        options |= {"axis": -2 if first else -3, "implementation": implementation}
        return lambda x, **arrays: getattr(jaxpool, self.name)(x, **options | arrays)


def variants(shape):
    return {
        "avg_axis": AlongHeight("avg_pool", 2, {"mask": mask_for(shape)}).with_window(**WINDOW),
        "max_axis": AlongHeight("max_pool", 2).with_window(**WINDOW),
        "avg_modes": Call("avg_pool", 2, WINDOW | {"padding_mode": ("symmetric", "zeros")}),
    }
