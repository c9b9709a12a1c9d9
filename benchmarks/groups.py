"""All groups of rows."""

from dataclasses import replace

from benchmarks import graphs, models, overheads, regions, rows, windows
from benchmarks.rows import Row

GROUPS = (
    rows.GROUPS | windows.GROUPS | regions.GROUPS | graphs.GROUPS | overheads.GROUPS | models.GROUPS
)


def groups_for(platform: str) -> dict[str, list[Row]]:
    """Returns the rows for a JAX platform. An accelerator needs more work to keep it busy."""
    if platform == "cpu":
        return GROUPS
    large = [row.with_batch(32 * row.shape[0], row.name) for row in GROUPS["float"]]
    half = [replace(row, name=f"bfloat16-{row.name}", dtype="bfloat16") for row in large]
    return {"float": large, "bfloat16": half}
