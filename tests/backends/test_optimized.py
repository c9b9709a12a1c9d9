"""Every call of the catalogue as users compile it, with all of XLA's optimizations.

Most other tests spend less time on the machine code.
"""

import pytest
from catalogue import CALLS, calls, channels_first, each_name, one_of
from comparison import LAYOUTS, check, sample

pytestmark = [pytest.mark.slow, pytest.mark.fully_optimized]

# XLA vectorizes along this many channels, and has other reductions from 4,096 elements on.
SHAPE = (2, 15, 13, 11)


def check_optimized(name, implementation, turn, **options):
    call, x = calls(SHAPE)[name], sample(SHAPE, kind="special" if CALLS[name].selects else "normal")
    if one_of(LAYOUTS, name, turn) == "channels_first":
        call, x = channels_first(call, x)
    check(call, x, implementation, **options)


@each_name(CALLS, quick=["max", "avg", "blur"])
def test_the_tuned_lowerings(name):
    check_optimized(name, "xla", turn=0)


@each_name(CALLS)
def test_the_values_of_the_plain_lowerings(name):
    check_optimized(name, one_of(["reference", "lax"], name[::-1]), turn=1, cotangents=None)
