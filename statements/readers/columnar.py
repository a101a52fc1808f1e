"""Read Parquet and Arrow files, whose cells have types of their own."""

from __future__ import annotations

import io
from collections.abc import Sequence
from typing import Any

import pandas as pd

from ...core.errors import ProbestatsError
from .grids import Cells
from .limits import check_cells, check_size

_ARROW_FILE = b"ARROW1"
#: The second begins a stream, which is what the datasets library writes.
ARROW_STARTS = (_ARROW_FILE, b"\xff\xff\xff\xff")


def read_parquet(raw: bytes, source: str) -> Cells:
    """Read a Parquet file, unless it declares more than the limits allow."""
    from pyarrow import ArrowException, parquet

    try:
        declared = parquet.read_metadata(io.BytesIO(raw))
        check_cells(declared.num_rows, declared.num_columns, source)
        parts = map(declared.row_group, range(declared.num_row_groups))
        check_size(sum(part.total_byte_size for part in parts), source)
        frame = pd.read_parquet(io.BytesIO(raw), dtype_backend="numpy_nullable")
    except ProbestatsError:
        raise
    except (OSError, ValueError, ArrowException) as error:
        raise ProbestatsError(f"{source} is a damaged Parquet file: {error}") from None
    return Cells(frame, range(1, len(frame) + 1), source)


def read_arrow(shards: Sequence[bytes], source: str) -> Cells:
    """Read Arrow files or streams as one table. The limits are checked batch by batch."""
    from pyarrow import ArrowException, ipc

    rows: list[dict[str, Any]] = []
    size = 0
    try:
        for raw in shards:
            if raw.startswith(_ARROW_FILE):
                file = ipc.open_file(raw)
                batches = map(file.get_batch, range(file.num_record_batches))
            else:
                batches = ipc.open_stream(raw)
            for batch in batches:
                size += batch.nbytes
                check_size(size, source)
                check_cells(len(rows) + batch.num_rows, batch.num_columns, source)
                batch.validate(full=True)
                rows += batch.to_pylist()
    except ProbestatsError:
        raise
    except (OSError, ValueError, ArrowException) as error:
        raise ProbestatsError(f"{source} is a damaged Arrow file: {error}") from None
    return Cells(pd.DataFrame(rows, dtype=object), range(1, len(rows) + 1), source)
