"""Shows the values of NumPy, pandas, Django and SQLAlchemy by what they hold, in place of their private fields.

No library is imported: a value is known by the names of its classes. Its data is read past any subclass and any cache,
so none of the project's code runs, nothing is loaded from a database, and the value stays as it was.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Callable

from .attributes import class_attribute, fields_of

if TYPE_CHECKING:
    from .safe_repr import Writer

    _View = Callable[[Any, Any, Writer], str]
    """A function that shows a value, given the library's class that it is an instance of."""

_CHARACTERS_FOR_A_ROW = 40
_MOST_ROWS = 15
_PANDAS_SCALARS = ("Timestamp", "Timedelta", "Period", "Interval", "NaTType", "NAType", "StringDtype")
_OPERATORS = {"exact": "=", "gt": ">", "gte": ">=", "lt": "<", "lte": "<="}


def show_library_value(value: object, write: Writer) -> str | None:
    """Return the value as text, or None if it is of no library that is known here."""
    for base in type(value).__mro__:
        if view := _VIEWS.get((_package_of(base), base.__name__)):
            return view(value, base, write)
    return _show_mapped_row(value, write) if _is_mapped_row(value) else None


def is_numpy_number(value: object) -> bool:
    """Return whether this is one of NumPy's own numbers, truth values or times, whose `repr` runs no other code."""
    kind = type(value)
    names = [base.__name__ for base in kind.__mro__] if kind.__module__ == "numpy" else []
    return "generic" in names and "flexible" not in names


def _package_of(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]


def _count_rows(write: Writer) -> int:
    return min(max(write.limit // _CHARACTERS_FOR_A_ROW, 2), _MOST_ROWS)


def _join_rows(rows: Iterator[str], size: int, write: Writer) -> str:
    return f"[{write.join(rows, size, _count_rows(write), counts_rest=False)}]"


# NumPy


def _show_array(value: Any, base: Any, write: Writer) -> str:
    array, mask = base.view(value, base), fields_of(value).get("_mask")
    masked = f", mask={_show_items(mask, write)}" if type(mask) is base else ""
    return f"{type(value).__name__}(shape={array.shape}, dtype={array.dtype}, {_show_items(array, write)}{masked})"


def _show_items(array: Any, write: Writer) -> str:
    """Show the first items of a plain array, along each axis."""
    if _is_closed(array):
        return "<closed>"
    if not array.ndim:
        return _show_item(array[()], write)
    rows = (_show_items(array[place, ...], write) for place in range(len(array)))
    return _join_rows(rows, len(array), write)


def _is_closed(data: Any) -> bool:
    """Return whether an array lies in shared memory or a mapped file that has been closed. Reading it would crash."""
    while data is not None:
        bases = {(_package_of(base), base.__name__): base for base in type(data).__mro__}
        if mapping := bases.get(("mmap", "mmap")):
            return bool(vars(mapping)["closed"].__get__(data))
        if array := bases.get(("numpy", "ndarray")):
            data = vars(array)["base"].__get__(data)
        else:  # `as_strided` puts an object of its own in between, and pandas wraps its arrays
            fields = fields_of(data) if _package_of(type(data)) in ("numpy", "pandas") else {}
            data = next((fields[name] for name in ("base", "_data") if name in fields), None)
    return False


def _show_item(item: Any, write: Writer) -> str:
    """Show one item of an array or a column, whose type has been said already."""
    package, name = _package_of(type(item)), type(item).__name__
    if package == "numpy" and name in ("void", "record", "str_", "bytes_"):
        return write(item.item())
    is_time = package == "pandas" and name in ("Timestamp", "Timedelta", "Period", "Interval") and _has_known_zone(item)
    return str(item) if is_time or is_numpy_number(item) else write(item)


def _show_dtype(value: Any, base: Any, write: Writer) -> str:
    return repr(value)


def _show_scalar(value: Any, base: Any, write: Writer) -> str:
    return f"{type(value).__name__}({write(base.item(value))})"


# pandas


def _show_frame(value: Any, base: Any, write: Writer) -> str:
    manager = fields_of(value)["_mgr"]
    (columns, index), blocks = manager.axes, manager.blocks

    def show_column(place: int) -> str:
        block = next(block for block in blocks if place in block.mgr_locs.as_array)
        data = block.values
        data = data[list(block.mgr_locs.as_array).index(place)] if data.ndim == 2 else data
        return f"{_show_item(columns[place], write)}: {data.dtype.name} {_show_column(data, write)}"

    shown = write.join(map(show_column, range(len(columns))), len(columns))
    return f"{type(value).__name__}(shape={len(index), len(columns)}, {{{shown}}}{_show_labels(index, write)})"


def _show_series(value: Any, base: Any, write: Writer) -> str:
    fields = fields_of(value)
    data, name = fields["_mgr"].blocks[0].values, fields.get("_name")
    named = "" if name is None else f"name={write(name)}, "
    shown = _show_column(data, write) + _show_labels(fields["_mgr"].axes[0], write)
    return f"{type(value).__name__}({named}shape=({len(data)},), dtype={data.dtype.name}, {shown})"


def _show_sequence(value: Any, base: Any, write: Writer) -> str:
    """Show an index or an extension array."""
    if _package_of(type(value)) != "pandas":  # a subclass may have its own way to get an item
        return f"<{type(value).__name__}>"
    dtype = "" if type(value).__name__ == "MultiIndex" else f"dtype={value.dtype.name}, "
    return f"{type(value).__name__}(shape=({len(value)},), {dtype}{_show_column(value, write)})"


def _show_labels(index: Any, write: Writer) -> str:
    """Show the index of a frame or a series, unless it only numbers the rows from 0."""
    is_default = type(index).__name__ == "RangeIndex" and (index.start, index.step) == (0, 1)
    names = fields_of(index).get("_names") or [fields_of(index).get("_name")]
    named = "".join(f"{write(name)} " for name in names if name is not None)
    return "" if is_default and not named else f", index={named}{_show_column(index, write)}"


def _show_column(data: Any, write: Writer) -> str:
    if _package_of(type(data)) not in ("numpy", "pandas"):  # an extension array may be the project's
        return f"<{type(data).__name__}>"
    if _is_closed(data):
        return "<closed>"
    return _join_rows((_show_item(data[place], write) for place in range(len(data))), len(data), write)


def _show_pandas_scalar(value: Any, base: Any, write: Writer) -> str:
    is_safe = _package_of(type(value)) == "pandas" and _has_known_zone(value)
    return repr(value) if is_safe else f"<{type(value).__name__}>"


def _has_known_zone(time: Any) -> bool:
    return _package_of(type(getattr(time, "tzinfo", None))) in ("builtins", "datetime", "zoneinfo", "pytz", "dateutil")


def _show_groups(value: Any, base: Any, write: Writer) -> str:
    fields = fields_of(value)
    return f"{type(value).__name__}(by={write(fields['keys'])}, {write(fields['obj'])})"


# Django


def _show_model(value: Any, base: Any, write: Writer) -> str:
    """Show the fields in the model's order, and then what was added, as by `annotate`."""
    own, declared = fields_of(value), fields_of(class_attribute(type(value), "_meta")).get("concrete_fields", ())
    is_loaded = fields_of(own.get("_state")).get("adding") is False
    columns = [fields_of(field)["attname"] for field in declared]
    added = [name for name in own if name not in columns and not name.startswith("_")]
    names = [*(name for name in columns if name in own or is_loaded), *added]
    shown = (f"{name}={write.field(name, own[name]) if name in own else '<deferred>'}" for name in names)
    return f"{type(value).__name__}({write.join(shown, len(names))})"


def _show_queryset(value: Any, base: Any, write: Writer) -> str:
    """Show the rows if they have been fetched, and else the conditions. Making SQL of those could ask the database."""
    fields = fields_of(value)
    if fields["_result_cache"] is not None:
        return f"{type(value).__name__}({write(fields['_result_cache'])})"
    query, pending = fields_of(fields["_query"]), fields.get("_deferred_filter")
    conditions = [_show_condition(query["where"], write), write(pending[2]) if pending else ""]
    parts = [f"{type(value).__name__} of {fields['model'].__name__}", "not evaluated"]
    if any(conditions):
        parts.append(f"where {' and '.join(filter(None, conditions))}")
    if query.get("order_by"):
        parts.append(f"order by {write(list(query['order_by']))}")
    if query.get("low_mark") or query.get("high_mark") is not None:
        parts.append(f"rows [{query.get('low_mark', 0)}:{query.get('high_mark') or ''}]")
    return f"<{', '.join(parts)}>"


def _show_condition(node: Any, write: Writer, is_inner: bool = False) -> str:
    fields = fields_of(node)
    if "children" in fields:
        is_negated, children = fields.get("negated"), fields["children"]
        shown = (_show_condition(child, write, is_inner=len(children) > 1) for child in children)
        text = f" {fields['connector'].lower()} ".join(shown)
        return f"not ({text})" if is_negated else f"({text})" if is_inner and len(children) > 1 else text
    if "rhs" not in fields:
        return f"<{type(node).__name__}>"
    lookup = class_attribute(type(node), "lookup_name")
    left, right = (_show_operand(fields[side], write) for side in ("lhs", "rhs"))
    return f"{left} {_OPERATORS.get(lookup, lookup)} {right}"


def _show_operand(operand: Any, write: Writer) -> str:
    if not any((_package_of(base), base.__name__) == ("django", "BaseExpression") for base in type(operand).__mro__):
        return write(operand)
    fields = fields_of(operand)
    if "target" in fields:
        return str(fields_of(fields["target"]).get("attname"))
    inner = ", ".join(_show_operand(each, write) for each in fields.get("source_expressions", ()))
    return f"{type(operand).__name__}({inner or '...'})"


def _show_manager(value: Any, base: Any, write: Writer) -> str:
    fields = fields_of(value)
    owner = f" for {write(fields['instance'])}" if "instance" in fields else ""
    return f"<{type(value).__name__} of {fields['model'].__name__}{owner}>"


def _show_file_field(value: Any, base: Any, write: Writer) -> str:
    return f"{type(value).__name__}({write(fields_of(value)['name'])})"


def _show_lazy_object(value: Any, base: Any, write: Writer) -> str:
    wrapped = fields_of(value)["_wrapped"]
    return f"<{type(value).__name__}, not evaluated>" if type(wrapped) is object else write(wrapped)


# SQLAlchemy


def _is_mapped_row(value: object) -> bool:
    """A mapped class need not inherit from any of SQLAlchemy's."""
    return class_attribute(type(value), "_sa_class_manager") is not None


def _show_mapped_row(value: object, write: Writer) -> str:
    """Show the attributes that are loaded, in the class's order. After a commit, none is."""
    own = fields_of(value)
    expired = fields_of(own["_sa_instance_state"]).get("expired_attributes", ())
    mapped = [name for name in dict.keys(class_attribute(type(value), "_sa_class_manager")) if name in {*own, *expired}]
    names = [*mapped, *(name for name in own if name not in mapped and not name.startswith("_"))]
    shown = (f"{name}={write.field(name, own[name]) if name in own else '<expired>'}" for name in names)
    return f"{type(value).__name__}({write.join(shown, len(names))})"


def _show_only_type(value: Any, base: Any, write: Writer) -> str:
    return f"<{type(value).__name__}>"


_VIEWS: dict[tuple[str, str], _View] = {
    ("numpy", "ndarray"): _show_array,
    ("numpy", "generic"): _show_scalar,
    ("numpy", "dtype"): _show_dtype,
    ("pandas", "DataFrame"): _show_frame,
    ("pandas", "Series"): _show_series,
    ("pandas", "Index"): _show_sequence,
    ("pandas", "GroupBy"): _show_groups,
    ("pandas", "ExtensionArray"): _show_sequence,
    **{("pandas", name): _show_pandas_scalar for name in _PANDAS_SCALARS},
    ("django", "Model"): _show_model,
    ("django", "QuerySet"): _show_queryset,
    ("django", "BaseManager"): _show_manager,
    ("django", "FieldFile"): _show_file_field,
    ("django", "LazyObject"): _show_lazy_object,
    **{("sqlalchemy", name): _show_only_type for name in ("Session", "AsyncSession", "Engine", "Connection")},
}
