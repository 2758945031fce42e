"""CSV files that are safe to open in a spreadsheet."""

import codecs
import csv
import io
import itertools
from collections.abc import Iterable, Iterator, Sequence

from more_itertools import chunked

from visword.metadata.normalization import escape_formula, escape_unprintable
from visword.metadata.record import Hit

_HIT_COLUMNS = ("query", "rank", "score", "id", "path", "frame", "seconds", "label", "group")
_TILE_COLUMNS = ("tile_x", "tile_y", "tile_width", "tile_height")
_ROWS_PER_CHUNK = 1000


def stream_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[bytes]:
    """Yield `header` and `rows` as CSV. Text that a spreadsheet would evaluate gets a leading apostrophe."""
    yield codecs.BOM_UTF8  # without it, Excel assumes a legacy code page
    for chunk in chunked(itertools.chain([header], rows), _ROWS_PER_CHUNK):
        buffer = io.StringIO()
        csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_escape_cell, row) for row in chunk)
        yield buffer.getvalue().encode()


def encode_csv(rows: Sequence[Sequence[object]]) -> bytes:
    """Return `rows`, of which the first is the header, as `stream_csv` yields them."""
    return b"".join(stream_csv(list(map(str, rows[0])), rows[1:]))


def encode_hits_csv(results: Sequence[tuple[str, Sequence[Hit]]]) -> bytes:
    """Return a CSV row for each hit of the (query name, hits) pairs in `results`."""
    field_names = sorted({name for _, hits in results for hit in hits for name in hit.fields})
    tile_columns = _TILE_COLUMNS if any(hit.tile for _, hits in results for hit in hits) else ()
    rows: list[Sequence[object]] = [(*_HIT_COLUMNS, *field_names, *tile_columns)]
    for query, hits in results:
        for rank, hit in enumerate(hits, 1):
            cells = (query, rank, hit.score, hit.id, hit.path, hit.frame, hit.seconds, ";".join(hit.labels), hit.group)
            rows.append((*cells, *map(hit.fields.get, field_names), *(hit.tile or [None] * len(tile_columns))))
    return encode_csv(rows)


def _escape_cell(cell: object) -> object:
    return escape_unprintable(escape_formula(cell)) if isinstance(cell, str) else cell
