"""The items of one event as arrays: a row for each candidate, then for the recent history.

What an event says of an item wins. The catalog, if there is one, fills in the rest.
"""

from typing import Any

import numpy as np

from rerank_schemas import CandidateList
from rerank_worker.catalog import Catalog, Lookup
from rerank_worker.config.limits import Limits
from rerank_worker.errors import FieldError, Location
from rerank_worker.formats import columns
from rerank_worker.formats.embeddings import Vectors, embeddings
from rerank_worker.pipeline import cost
from rerank_worker.pipeline.profile import CompiledProfile
from rerank_worker.ranking.bitsets import NO_SETS, bitsets_of
from rerank_worker.ranking.native import scanner
from rerank_worker.ranking.native.interner import identify
from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.similarity import NO_MATRIX, Features, assemble_features, checked_matrix
from rerank_worker.ranking.text import edit_similarities
from rerank_worker.ranking.vectors import NO_VECTORS, inverse_norms


class Items:
    def __init__(
        self, event: CandidateList, profile: CompiledProfile, store: Catalog | None, limits: Limits
    ) -> None:
        self.event, self._profile, self._limits = event, profile, limits
        self._catalog, ids = store, event.candidates["id"]
        shown = event.history["id"] if event.history else []
        self.count = len(ids)
        self.remembered = min(len(shown), profile.config.history_window)
        self._recent = slice(len(shown) - self.remembered, None)
        id_text = scanner.write((ids, shown))
        self.ids = identify(id_text)

        given = self._given_vectors()
        asks_for_sets = columns.has_sets(event.candidates) or columns.has_sets(event.history)
        asks_for_sets |= profile.always_has_sets or bool(event.target)
        self.lookup: Lookup | None = None
        if store is None:
            self.sets = bitsets_of(self._set_text()) if asks_for_sets else NO_SETS
            matrix = given.matrix if given else None
        else:
            if self.remembered < len(shown):
                id_text = scanner.write((ids, shown[self._recent]))
            wants_vectors = bool(profile.vector_weight or event.query_embedding)
            self.lookup = store.find(
                id_text, profile.fields, self._set_text, asks_for_sets, given, wants_vectors
            )
            self.sets, matrix = self.lookup.sets, self.lookup.vectors
        self.vectors = NO_VECTORS if matrix is None else inverse_norms(matrix, self._locate_vector)

    def features(self) -> Features:
        profile, matrix = self._profile, None
        if (given := self.event.similarity) is not None:
            ragged = any(len(row) != self.count for row in given)
            matrix = NO_MATRIX if ragged or not given else np.array(given)
            checked_matrix(matrix, self.count)
        rows = self.count + self.remembered
        features = assemble_features(
            rows, self.sets, profile.set_weights, self.vectors, profile.vector_weight, matrix
        )
        if profile.text_weight and matrix is None:
            return features._replace(matrix=self._text_matrix(), matrix_weight=profile.text_weight)
        return features

    def field(self, name: str, rows: list[int]) -> list[Any] | None:
        """The text or payload of some candidates; None if none could have any."""
        column: Any = self.event.candidates.get(name)
        values = [column[row] for row in rows] if column else None
        return self.lookup.fill(name, rows, values) if self.lookup else values

    def categories(self, rows: list[int]) -> list[list[str]]:
        """By name, where ranking knows them only by code."""
        ids = self.event.candidates["id"]
        own = columns.set_field(self.event.candidates, "categories")
        return [
            self._catalog.categories_of(ids[row])
            if own[row] is None and self._catalog
            else list(dict.fromkeys(map(str, own[row] or ())))
            for row in rows
        ]

    def objective(self, name: str) -> Array:
        values = columns.keyed(self.event.candidates, "objectives", name)
        if self.lookup:
            values = self.lookup.fill("objectives", range(self.count), values, name)
        return np.array((values or [None] * self.count) + [None] * self.remembered, np.float64)

    def texts(self) -> list[str | None]:
        texts = self.event.candidates.get("text") or [None] * self.count
        if self.remembered and self.event.history:
            past = self.event.history.get("text") or [None] * len(self.event.history["id"])
            texts = texts + past[self._recent]
        return (self.lookup and self.lookup.fill("text", range(len(texts)), texts)) or texts

    def _text_matrix(self) -> Array:
        texts = self.texts()
        if not any(texts):
            return NO_MATRIX
        self._limits.check_all_pairs(self.count)
        self._limits.check_work(cost.text_work(texts))
        return edit_similarities(texts)

    def _set_text(self) -> Array:
        """All that must share one set of codes, so that it can be compared.

        That is each set field's value for every row, then the values that the rules look for, and
        then the categories of the event's `target`.
        """
        event, parts = self.event, list[Any]()
        for field in self._profile.fields:
            parts.append(columns.set_field(event.candidates, field))
            if event.history:
                parts.append(columns.set_field(event.history, field)[self._recent])
        if self._profile.rules:
            parts.append(self._profile.rules.wanted)
        if event.target:
            parts.append(list(event.target))
        return scanner.write(parts)

    def _given_vectors(self) -> Vectors | None:
        own = embeddings(self.event.candidates, "candidates", self._limits)
        if not self.event.history:
            return own
        past = embeddings(self.event.history, "history", self._limits)
        if not (known := own or past):
            return None
        dimensions, rows = known.matrix.shape[1], self.count + self.remembered
        if past and past.matrix.shape[1] != dimensions:
            problem = (
                f"has {past.matrix.shape[1]} dimensions, where the candidates' have {dimensions}"
            )
            raise FieldError(("history", "embedding"), problem)
        self._limits.check_vectors(rows, dimensions, ("history", "embedding"))
        matrix, present = np.zeros((rows, dimensions), np.float32), np.zeros(rows, np.bool_)
        parts = (own, slice(self.count), slice(None)), (past, slice(self.count, None), self._recent)
        for given, into, taken in parts:
            if given:
                matrix[into] = given.matrix[taken]
                present[into] = True if given.present is None else given.present[taken]
        return Vectors(matrix, present)

    def _locate_vector(self, row: int) -> Location:
        if row < self.count:
            return "candidates", "embedding", row
        return "history", "embedding", self._recent.start + row - self.count
