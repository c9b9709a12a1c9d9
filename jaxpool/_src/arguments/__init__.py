"""Turns what users type into plain values and windows, or into a clear error."""

from jaxpool._src.arguments.arrays import (
    Operand,
    as_bounds,
    as_ids,
    as_input,
    as_mask,
    as_operand,
    as_per_channel,
    as_real,
    concrete,
    require_broadcast,
    require_real,
)
from jaxpool._src.arguments.caller import FixedRank, calling, public, type_error, value_error
from jaxpool._src.arguments.implementation import as_request
from jaxpool._src.arguments.layout import (
    Layout,
    agreed_rank,
    as_filled_plane,
    as_layout,
    as_plane,
    describe,
    require_countable,
)
from jaxpool._src.arguments.segments import as_segments, require_shares, with_all_axes
from jaxpool._src.arguments.static import (
    Int,
    OutputSize,
    Padding,
    PerAxis,
    choice,
    correction,
    dimension,
    divisor,
    flag,
    for_each_axis,
    integer,
    per_axis,
    positive,
    real,
    require_int32,
)
from jaxpool._src.arguments.weights import as_weights, checked_weights, widened
from jaxpool._src.arguments.windows import (
    Geometry,
    adaptive_window,
    centred,
    global_window,
    placed_windows,
    require_static_sizes,
    sliding_window,
)
