"""The operations that pooling functions are composed of, each with its derivatives."""

from jaxpool._src.operations.blur import Blur, BlurTranspose
from jaxpool._src.operations.boxes import (
    BoxMax,
    BoxPut,
    BoxSpread,
    BoxSum,
    BoxTake,
    Maximum,
    OverBoxes,
    OverPyramid,
    PyramidSpread,
    PyramidSum,
    ReadsBoxes,
    Sampled,
    WritesBoxes,
)
from jaxpool._src.operations.indexed import AtIndices, Gather, Place, PlaceTranspose, Scatter
from jaxpool._src.operations.median import WindowMedian
from jaxpool._src.operations.moments import MomentGradient, MomentTangents, OfMoments, WindowMoments
from jaxpool._src.operations.norms import RatioSpread, RatioSum, Weighted, WindowNorm
from jaxpool._src.operations.quantized import QuantizedMean, Quotient
from jaxpool._src.operations.segments import (
    OverSegments,
    SegmentMax,
    SegmentMoments,
    SegmentPut,
    SegmentSpread,
    SegmentSum,
    SegmentTake,
)
from jaxpool._src.operations.windows import (
    AtWinners,
    Divided,
    Maskable,
    Put,
    Take,
    WindowArgmax,
    Windowed,
    WindowMax,
    WindowSpread,
    WindowSum,
)
