"""The operations that pooling functions are composed of, each with its derivatives."""

from jaxpool._src.operations.filters import (
    Blur,
    BlurTranspose,
    Filter,
    MomentGradient,
    MomentTangents,
    OfMoments,
    WindowMedian,
    WindowMoments,
    WithMode,
    with_mode,
)
from jaxpool._src.operations.indexed import Gather, Place, PlaceTranspose, Read, Scatter, Write
from jaxpool._src.operations.means import CountsUnmasked, MaskedMean, MaskedSpread
from jaxpool._src.operations.norms import RatioSum, Weighted, WindowNorm
from jaxpool._src.operations.quantized import QuantizedMean
from jaxpool._src.operations.regions import (
    BoxMax,
    BoxPut,
    BoxSpread,
    BoxSum,
    BoxTake,
    Maximum,
    OverBoxes,
    OverRegions,
    ReadsBoxes,
    Sampled,
    SegmentMax,
    SegmentSpread,
    SegmentSum,
    WritesBoxes,
)
from jaxpool._src.operations.windows import (
    AtWinners,
    Maskable,
    Put,
    Take,
    WindowArgmax,
    Windowed,
    WindowMax,
    WindowSpread,
    WindowSum,
)
