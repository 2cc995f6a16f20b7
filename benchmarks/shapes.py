"""Seeded generators of candidate lists. No number is rounded, except where ties are the point."""

import base64
import uuid
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from benchmarks.cache import cache_folder

Candidates = list[dict[str, Any]]
Columns = dict[str, Any]

ITEMS = 1_000_000
CATALOG_DIMENSIONS = 64
TAGS = 50_000
CLUSTERS = 12
CATEGORIES = (  # noqa: SIM905
    "art audio auto baby beauty bikes books cameras camping comics crafts decor diy fashion film "
    "fitness food furniture games garden gifts health jewellery kitchen laptops lighting luggage "
    "music office outdoors pets phones shoes software sports tools toys travel watches wine"
).split()


def ids(rng: Generator, count: int) -> list[str]:
    return [f"item-{n}" for n in rng.choice(ITEMS, count, replace=False).tolist()]


def scores(rng: Generator, count: int) -> list[float]:
    """Uniform and best first, as a ranker returns them."""
    return sorted(rng.random(count).tolist(), reverse=True)


def categories(rng: Generator, count: int) -> list[list[str]]:
    drawn = rng.integers(len(CATEGORIES), size=(count, 3)).tolist()
    return _cut(rng, [[CATEGORIES[n] for n in row] for row in drawn])


def tags(rng: Generator, count: int) -> list[list[str]]:
    drawn = np.searchsorted(_zipf_cumulative(), rng.random((count, 8))).tolist()
    return _cut(rng, [[f"tag-{n}" for n in row] for row in drawn])


def vectors(rng: Generator, count: int, dimensions: int) -> NDArray[np.float32]:
    """Clustered and not of unit length: cosine is near 0.6 inside a cluster and 0.2 across."""
    shared = rng.standard_normal(dimensions, dtype=np.float32)
    centres = 0.7 * shared + rng.standard_normal((CLUSTERS, dimensions), dtype=np.float32)
    matrix = rng.standard_normal((count, dimensions), dtype=np.float32)
    matrix += centres[rng.integers(CLUSTERS, size=count)]
    return matrix


def rows(**columns: list[Any]) -> Candidates:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def feed(rng: Generator, count: int = 200) -> Candidates:
    return rows(**feed_columns(rng, count))


def feed_columns(rng: Generator, count: int = 200) -> Columns:
    return ids_and_scores(rng, count) | {"categories": categories(rng, count)}


def wide(rng: Generator) -> Candidates:
    return rows(id=ids(rng, 2000), score=scores(rng, 2000), categories=tags(rng, 2000))


def vectors_json(rng: Generator) -> Candidates:
    embeddings = vectors(rng, 100, 64).tolist()
    return rows(id=ids(rng, 100), score=scores(rng, 100), embedding=embeddings)


def vectors_base64(rng: Generator, count: int = 100, dimensions: int = 384) -> Columns:
    matrix = vectors(rng, count, dimensions).astype("<f4")
    return ids_and_scores(rng, count) | {"embedding": base64.b64encode(matrix.data).decode()}


def ids_and_scores(rng: Generator, count: int = 200) -> Columns:
    return {"id": ids(rng, count), "score": scores(rng, count)}


def long_ids(rng: Generator) -> Candidates:
    tokens = rng.integers(256, size=(200, 16), dtype=np.uint8)
    return [
        row | {"id": f"urn:shop:listing:{uuid.UUID(bytes=token.tobytes())}:{row['id']}"}
        for row, token in zip(feed(rng), tokens, strict=True)
    ]


def non_ascii(rng: Generator) -> Candidates:
    return [
        row | {"id": f"商品-{row['id']}", "categories": [f"раздел/{c}" for c in row["categories"]]}
        for row in feed(rng)
    ]


def tied_and_unsorted(rng: Generator) -> Candidates:
    """Scores are counts with a long tail, such as likes, so most of them are tied."""
    counts = np.floor(rng.lognormal(1.0, 1.2, 200)).tolist()
    return rows(id=ids(rng, 200), score=counts, categories=categories(rng, 200))


def with_payloads(rng: Generator) -> Candidates:
    def payload(item: str) -> dict[str, Any]:
        price = {"amount": int(rng.integers(100, 50_000)), "currency": "EUR"}
        return {"url": f"https://shop.example/p/{item}", "price": price, "in_stock": True}

    return [row | {"payload": payload(row["id"])} for row in feed(rng)]


def with_attributes(rng: Generator, count: int = 200) -> Candidates:
    sellers = rng.integers(max(count // 4, 20), size=count).tolist()
    sources = rng.choice(["organic", "ads", "fresh"], count, p=[0.8, 0.1, 0.1]).tolist()
    ratings = rng.uniform(1, 5, count).round(1).tolist()
    rows = zip(feed(rng, count), sellers, sources, ratings, strict=True)
    return [
        row | {"attributes": {"seller": f"seller-{seller}", "source": source, "rating": rating}}
        for row, seller, source, rating in rows
    ]


def excluded_ids(rng: Generator, candidates: Candidates) -> list[str]:
    """100 items that a user has bought or hidden, of which 20 are among the candidates."""
    among = rng.choice(len(candidates), 20, replace=False).tolist()
    return [candidates[n]["id"] for n in among] + ids(rng, 80)


def catalog_file() -> Path:
    """A Parquet file with an embedding for every id that `ids` can draw."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    path = cache_folder() / f"catalog-{ITEMS}x{CATALOG_DIMENSIONS}.parquet"
    if not path.exists():
        values = vectors(np.random.default_rng(0), ITEMS, CATALOG_DIMENSIONS).ravel()
        embedding = pa.FixedSizeListArray.from_arrays(values, CATALOG_DIMENSIONS)
        table = pa.table({"id": [f"item-{n}" for n in range(ITEMS)], "embedding": embedding})
        unfinished = path.with_suffix(".part")
        pq.write_table(table, unfinished, row_group_size=50_000, use_dictionary=False)
        unfinished.rename(path)
    return path


@cache
def catalog_vectors() -> NDArray[np.float32]:
    """The embedding of `item-n` is row n."""
    import pyarrow.parquet as pq

    column = pq.read_table(catalog_file(), columns=["embedding"])["embedding"].combine_chunks()
    return np.asarray(column.flatten()).reshape(len(column), -1)


def plain_catalog() -> Path:
    """A folder with the same catalog as ids and raw floats, which Java reads with no library."""
    folder = catalog_file().with_suffix("")
    if not folder.exists():
        unfinished = folder.with_suffix(".unfinished")
        unfinished.mkdir(exist_ok=True)
        (unfinished / "ids.txt").write_text("".join(f"item-{n}\n" for n in range(ITEMS)))
        catalog_vectors().astype("<f4").tofile(unfinished / "embeddings.f32")
        unfinished.rename(folder)
    return folder


def _cut(rng: Generator, lists: list[list[str]]) -> list[list[str]]:
    """Each list cut to a random length of one or more, without repeats."""
    lengths = rng.integers(1, len(lists[0]) + 1, size=len(lists)).tolist()
    return [list(dict.fromkeys(row[:length])) for row, length in zip(lists, lengths, strict=True)]


@cache
def _zipf_cumulative() -> NDArray[np.float64]:
    weights = np.cumsum(1 / np.arange(1, TAGS + 1))
    return np.asarray(weights / weights[-1])
