"""Each format's bytes as what pyversity needs. Avro and Protobuf are typed, so skip pydantic."""

import io
from collections import Counter
from collections.abc import Callable, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson
import pybase64
from numpy.typing import NDArray

from benchmarks.peers import models, schemas
from benchmarks.peers.options import Rules, Task

Matrix = NDArray[np.float32]


class Request(NamedTuple):
    request_id: str
    user_id: str | None
    k: int
    scores: Sequence[float]
    vectors: Matrix
    item: Callable[[int], dict[str, Any]]  # the candidate at a position, as it is published


Reader = Callable[[bytes], Request]


class Catalog:
    def __init__(self, path: Path) -> None:
        import pyarrow.parquet as pq

        table = pq.read_table(path)
        self._rows = {item: row for row, item in enumerate(table["id"].to_pylist())}
        values = table["embedding"].combine_chunks().flatten().to_numpy()
        self._vectors: Matrix = values.reshape(len(self._rows), -1)

    def vectors(self, ids: list[str]) -> Matrix:
        return self._vectors[[self._rows[item] for item in ids]]


def json_rows(task: Task) -> Reader:
    def read(value: bytes) -> Request:
        event = models.RowList.model_validate(orjson.loads(value))
        rows = event.candidates
        if rows[0].embedding:
            vectors = np.array([row.embedding for row in rows], np.float32)
        else:
            vectors = _multi_hot([row.categories or () for row in rows])

        def item(n: int) -> dict[str, Any]:
            item = {"id": rows[n].id, "score": rows[n].score}
            if rows[n].payload is not None:
                item["payload"] = rows[n].payload
            return item

        scores = [row.score for row in rows]
        return Request(event.request_id, event.user_id, event.k, scores, vectors, item)

    return read


def json_columns(task: Task) -> Reader:
    catalog = Catalog(task.catalog) if task.catalog else None

    def read(value: bytes) -> Request:
        event = models.ColumnList.model_validate(orjson.loads(value))
        columns = event.candidates
        if catalog:
            vectors = catalog.vectors(columns.id)
        elif columns.embedding:
            vectors = _matrix(pybase64.b64decode(columns.embedding, validate=True), len(columns.id))
        else:
            vectors = _multi_hot(columns.categories)
        return _from_columns(event, columns.id, columns.score, vectors)

    return read


def json_nested(task: Task) -> Reader:
    def read(value: bytes) -> Request:
        event = models.NestedList.model_validate(orjson.loads(value))
        recs = _shortlist(event, task.rules) if task.rules else event.page.recs
        scores = [rec.model.score for rec in recs]
        return Request(
            event.request_id,
            event.user.id,
            event.page.size,
            scores,
            _multi_hot([rec.item.tags for rec in recs]),
            lambda n: {"id": recs[n].item.sku, "score": scores[n]},
        )

    return read


def avro_rows(task: Task) -> Reader:
    import fastavro

    schema = fastavro.parse_schema(orjson.loads(schemas.AVRO.read_bytes()))

    def read(value: bytes) -> Request:
        event: Any = fastavro.schemaless_reader(io.BytesIO(value), schema, None)
        rows = event["candidates"]
        scores = [row["score"] for row in rows]
        return Request(
            event["request_id"],
            event["user_id"],
            event["k"],
            scores,
            _multi_hot([row["categories"] for row in rows]),
            lambda n: {"id": rows[n]["id"], "score": scores[n]},
        )

    return read


def protobuf_rows(task: Task) -> Reader:
    message = _message_class(task, "RowList")

    def read(value: bytes) -> Request:
        event = message.FromString(value)
        rows = event.candidates[:]  # a slice makes the Python objects faster than iterating does
        scores = [row.score for row in rows]
        return Request(
            event.request_id,
            event.user_id,
            event.k,
            scores,
            _multi_hot([row.categories[:] for row in rows]),
            lambda n: {"id": rows[n].id, "score": scores[n]},
        )

    return read


def protobuf_columns(task: Task) -> Reader:
    message = _message_class(task, "ColumnList")

    def read(value: bytes) -> Request:
        event = message.FromString(value)
        columns = event.candidates
        vectors = _matrix(columns.embedding, len(columns.id))
        return _from_columns(event, columns.id, columns.score[:], vectors)

    return read


READERS: dict[str, Callable[[Task], Reader]] = {
    "json-rows": json_rows,
    "json-columns": json_columns,
    "json-nested": json_nested,
    "avro-rows": avro_rows,
    "protobuf-rows": protobuf_rows,
    "protobuf-columns": protobuf_columns,
}


def _shortlist(event: models.NestedList, rules: Rules) -> list[models.Recommendation]:
    """pyversity has no rules, so it is given only each seller's best eligible candidates."""
    excluded = {item for rule in event.rules for item in rule.where.id}
    kept = []
    by_seller: Counter[str] = Counter()
    for rec in sorted(event.page.recs, key=attrgetter("model.score"), reverse=True):
        item = rec.item
        if item.rating >= rules.min_rating and item.sku not in excluded:
            by_seller[item.seller] += 1
            if by_seller[item.seller] <= rules.max_per_seller:
                kept.append(rec)
    return kept


def _from_columns(event: Any, ids: Sequence[str], scores: list[float], vectors: Matrix) -> Request:
    def item(n: int) -> dict[str, Any]:
        return {"id": ids[n], "score": scores[n]}

    return Request(event.request_id, event.user_id, event.k, scores, vectors, item)


def _multi_hot(lists: Sequence[Sequence[str]]) -> Matrix:
    """A row for each candidate, over the categories of this list alone."""
    codes: dict[str, int] = {}
    columns = [codes.setdefault(name, len(codes)) for names in lists for name in names]
    rows = np.repeat(np.arange(len(lists)), [len(names) for names in lists])
    matrix = np.zeros((len(lists), len(codes)), np.float32)
    matrix[rows, columns] = 1
    return matrix


def _matrix(raw: bytes, rows: int) -> Matrix:
    return np.frombuffer(raw, np.float32).reshape(rows, -1)


def _message_class(task: Task, name: str) -> Any:
    if task.descriptor_set is None:
        raise ValueError("Protobuf needs a descriptor set")
    return schemas.message_class(task.descriptor_set, name)
