"""The manual's API page covers the whole public namespace."""

import inspect
import re
from pathlib import Path

import jaxpool

PAGE = Path(__file__).parents[1] / "docs" / "api.md"


def test_every_public_name_is_listed_or_follows_the_rule_for_fixed_ranks():
    listed = re.findall(r"^::: jaxpool\.(\w+)$", PAGE.read_text("utf-8"), re.MULTILINE)
    fixed = [
        re.sub("pool|softmax", rf"\g<0>{rank}d", name)
        for name in listed
        if "layout" in inspect.signature(getattr(jaxpool, name)).parameters
        if "roi_" not in name
        for rank in (1, 2, 3)
    ]
    assert sorted(listed + fixed) == sorted(name for name in jaxpool.__all__ if name.islower())
    assert all(
        f"`{name}`" in PAGE.read_text("utf-8") for name in jaxpool.__all__ if not name.islower()
    )
