"""What the tests of budgets share."""

DTYPES = ("float32", "bfloat16")


def assert_within(counts, launches, traffic, loops=0, temporaries=3):
    print(counts)
    assert counts.launches <= launches, counts
    # Budgets are given to two decimals.
    assert round(counts.traffic, 2) <= traffic, counts
    assert round(counts.temporaries, 2) <= temporaries, counts
    assert counts.loops <= loops, counts
