"""Records from a Parquet file, a few rows at a time."""

import base64
import json
import math
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, time, timedelta
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from pagemill.core.errors import InputError
from pagemill.source.records.record import Numbered, Record, Wanted

_BATCH_BYTES = 4 * 2**20
_BATCH_ROWS = 256


def read(stream: BinaryIO, wanted: Wanted) -> Iterator[Numbered]:
    """Read rows as records, numbered from 1 like lines."""
    try:
        file = pq.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
        names = file.schema_arrow.names
        if len(set(names)) < len(names):
            raise InputError("ambiguous-field", "two columns have the same name; rename one")
        rows = (row for batch in _batches(file) for row in _rows(batch, wanted))
        for number, row in enumerate(rows, 1):
            yield number, Record.of(dict(zip(names, row, strict=True)))
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        if getattr(error, "errno", None) or isinstance(error, ConnectionError | TimeoutError):
            raise
        raise InputError(
            "damaged", "the Parquet data is damaged, cut off or encrypted; write the file again"
        ) from None


def _batches(file: Any) -> Iterator[Any]:
    for index in range(file.num_row_groups):
        group = file.metadata.row_group(index)
        fitting = group.num_rows * _BATCH_BYTES // max(group.total_byte_size, 1)
        size = max(1, min(fitting, _BATCH_ROWS))
        yield from file.iter_batches(size, row_groups=[index], use_threads=False)


def _rows(batch: Any, wanted: Wanted) -> Iterator[tuple[Any, ...]]:
    named = zip(batch.schema.names, batch.columns, strict=True)
    return zip(*(_values(column, wanted({name: ""})) for name, column in named), strict=True)


def _values(column: Any, is_text: bool) -> list[Any]:
    if is_text and column.type in (pa.binary(), pa.large_binary()):
        # Older writers do not mark their strings as text.
        with suppress(pa.ArrowInvalid):
            column = column.cast(pa.large_string())
    try:
        values = column.to_pylist(maps_as_pydicts="strict")
    except (ValueError, OverflowError, KeyError):
        # Nanoseconds, years past 9999 and a map's repeated keys have no Python value.
        values = column.cast(_with_times_as_text(column.type)).to_pylist()
    return [_plain(value) for value in values]


def _with_times_as_text(kind: Any) -> Any:
    if pa.types.is_temporal(kind):
        return pa.string()
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_with_times_as_text(field.type)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(_with_times_as_text(kind.key_type), _with_times_as_text(kind.item_type))
    if pa.types.is_nested(kind):
        return pa.large_list(_with_times_as_text(kind.value_type))
    return kind


def _plain(value: object) -> Any:
    """The value in JSON's types. What JSON lacks becomes a string that loses nothing."""
    match value:
        case float() if not math.isfinite(value):
            return json.dumps(value)
        case None | str() | int() | float():
            return value
        case dict():
            return {str(_plain(key)): _plain(item) for key, item in value.items()}
        case list() | tuple():
            return [_plain(item) for item in value]
        case date() | time():
            return value.isoformat()
        case timedelta():
            whole, micro = divmod(abs(value) // timedelta(microseconds=1), 10**6)
            return f"{'-' * (value < timedelta())}PT{whole}.{micro:06}S"
        case bytes():
            return base64.b64encode(value).decode()
    return str(value)
