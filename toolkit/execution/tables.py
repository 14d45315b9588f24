"""Database rows, NumPy values and pandas objects as plain data, without importing their packages."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any


def as_data(value: Any) -> Any:
    """Return a simpler form of the value, or the value itself where it is none of these."""
    kind = type(value)
    if isinstance(value, dict):
        return dict(value)  # a subclass's `items` may show only part of what it holds, as in Django
    if isinstance(value, Mapping):  # that of a query or of headers may repeat a key
        pairs = list(getattr(kind, "multi_items", kind.items)(value))
        return _row([key for key, _ in pairs], [item for _, item in pairs])
    if (pandas := sys.modules.get("pandas")) and (data := _from_pandas(value, pandas)) is not value:
        return data
    if (numpy := sys.modules.get("numpy")) and isinstance(value, numpy.dtype):
        return str(value)
    if numpy and isinstance(value, numpy.ndarray | numpy.generic):
        if names := value.dtype.names:
            return list(value) if value.ndim else {name: value[name] for name in names}
        # `tolist` would give times as nanoseconds, and 0.1 in 32 bits as 0.10000000149.
        if value.dtype.kind == "f" and value.dtype.itemsize != 8:
            return value.astype(str).astype(float).tolist()
        return (value.astype(str) if value.dtype.kind in "Mm" else value).tolist()
    if is_page(kind):
        return getattr(value, "data", value)
    if hasattr(kind, "_fields") and isinstance(value, Iterable):  # named tuples, SQLAlchemy
        return _row(value._fields, value)  # type: ignore[attr-defined]
    if hasattr(kind, "keys") and hasattr(kind, "__getitem__") and not _is_document(value):  # sqlite3, asyncpg
        names = list(value.keys())
        if len(set(names)) < len(names):
            return _row(names, value.values() if hasattr(kind, "values") else value)
        return {name: value[name] for name in names}
    return value


def is_page(kind: type) -> bool:
    """Slack's responses are iterators too, but each step sends another request and yields the same object."""
    return kind.__name__.endswith("SlackResponse")


def _is_document(value: Any) -> bool:
    """The keys of an XML element or an email lead to its attributes or headers, and not to its text."""
    kind = type(value)
    return hasattr(kind, "itertext") or (hasattr(kind, "get_payload") and bool(value.get_payload()))


def _from_pandas(value: Any, pandas: Any) -> Any:
    if value is pandas.NaT or value is pandas.NA:
        return None
    if isinstance(value, pandas.DataFrame):
        rows = list(value.itertuples(index=False, name=None))
        return {"columns": value.columns, **_index(value), "data": rows}
    if isinstance(value, pandas.Series):
        return {"name": value.name, **_index(value), "data": value.tolist()}
    if isinstance(value, pandas.Index | pandas.api.extensions.ExtensionArray):
        return value.tolist()
    if isinstance(value, pandas.Timestamp | pandas.Timedelta):
        return value.isoformat()
    is_text = isinstance(value, pandas.Period | pandas.Interval | pandas.api.extensions.ExtensionDtype)
    return str(value) if is_text else value


def _index(table: Any) -> dict[str, Any]:
    names = list(table.index.names)
    return ({"index_names": names} if any(names) else {}) | {"index": table.index}


def _row(names: Iterable[str], values: Iterable[Any]) -> dict[str, Any]:
    row: dict[str, Any] = {}
    for name, value in zip(names, values, strict=True):
        add_member(row, name, value)
    return row


def add_member(members: dict[Any, Any], name: Any, value: Any) -> None:
    """Two keys may have one name, as the columns of a join can. The later one gets its position added."""
    while name in members:
        name = f"{name}:{len(members) + 1}"
    members[name] = value
