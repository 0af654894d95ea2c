"""Takes the cells out of the tables of pandas and the large arrays of NumPy.

Their own `repr` leaves out the middle rows and columns, the end of a long text and the later digits of a number.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .literals import is_table

_LARGEST_WHOLE_ARRAY = 1000
"""NumPy's `repr` shows an array of up to this size in full."""


def list_cells(value: Any, most: int) -> Iterator[tuple[str, list[object]]]:
    """Yield the first cells of each column, after the code that gets them from the value. Other values have none."""
    kind = type(value)
    if kind.__module__ == "numpy" and kind.__name__ == "ndarray" and value.size > _LARGEST_WHOLE_ARRAY:
        yield f".flat[:{most}].tolist()", value.flat[:most].tolist()
    elif is_table(value):
        ending = f".head({most}).tolist()" if len(value) > most else ".tolist()"
        for step, column in _list_columns(value, most):
            yield step + ending, column.head(most).tolist()


def _list_columns(table: Any, most: int) -> Iterator[tuple[str, Any]]:
    if table.ndim == 1:
        yield "", table
        return
    for place, label in enumerate(table.columns[:most].tolist()):
        is_named = type(label) in (str, int) and table.columns.is_unique
        yield f"[{label!r}]" if is_named else f".iloc[:, {place}]", table.iloc[:, place]
