"""The items of one event as arrays: a row for each candidate, then for the recent history.

What an event says of an item wins. The catalog, if there is one, fills in the rest.
"""

from typing import Any

import numpy as np

from rerank_schemas import CandidateList
from rerank_worker.catalog import Catalog, Lookup
from rerank_worker.config.limits import Limits
from rerank_worker.errors import FieldError
from rerank_worker.formats import columns
from rerank_worker.formats.columns import Vectors
from rerank_worker.pipeline import cost
from rerank_worker.pipeline.profile import CompiledProfile
from rerank_worker.ranking.bitsets import NO_SETS, bitsets_of
from rerank_worker.ranking.native import scanner as cells
from rerank_worker.ranking.native.interner import identify
from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.similarity import NO_MATRIX, NO_WEIGHTS, Features, checked_matrix
from rerank_worker.ranking.text import edit_similarities
from rerank_worker.ranking.vectors import NO_VECTORS, NotFiniteError, inverse_norms


class Items:
    def __init__(
        self, event: CandidateList, plan: CompiledProfile, catalog: Catalog | None, bounds: Limits
    ) -> None:
        self.event, self._plan, self._limits = event, plan, bounds
        ids = event.candidates["id"]
        shown = event.history["id"] if event.history else []
        self.count = len(ids)
        self.remembered = min(len(shown), plan.profile.history_window)
        self._recent = slice(len(shown) - self.remembered, None)
        id_text = cells.write((ids, shown))
        self.ids = identify(id_text)

        given = self._given_vectors()
        asks_for_sets = columns.has_sets(event.candidates) or columns.has_sets(event.history)
        asks_for_sets |= plan.always_has_sets or bool(event.target)
        self.found: Lookup | None = None
        if catalog is None:
            self.sets = bitsets_of(self._set_text()) if asks_for_sets else NO_SETS
            matrix = given.matrix if given else None
        else:
            if self.remembered < len(shown):
                id_text = cells.write((ids, shown[self._recent]))
            wants_vectors = bool(plan.vector_weight or event.query_embedding)
            self.found = catalog.find(
                id_text, plan.fields, self._set_text, asks_for_sets, given, wants_vectors
            )
            self.sets, matrix = self.found.sets, self.found.vectors
        self.vectors, self.scales = NO_VECTORS if matrix is None else self._measured(matrix)

    def features(self) -> Features:
        plan, rows = self._plan, self.count + self.remembered
        if (given := self.event.similarity) is not None:
            ragged = any(len(row) != self.count for row in given)
            matrix = NO_MATRIX if ragged or not given else np.array(given)
            matrix = checked_matrix(matrix, self.count)
            return Features(rows, self.sets, NO_WEIGHTS, *NO_VECTORS, 0.0, matrix, 1.0)
        return Features(
            rows,
            self.sets,
            plan.set_weights if self.sets.width else NO_WEIGHTS,
            self.vectors,
            self.scales,
            plan.vector_weight if len(self.scales) else 0.0,
            self._text_matrix() if plan.text_weight else NO_MATRIX,
            plan.text_weight,
        )

    def field(self, name: str, rows: list[int]) -> list[Any] | None:
        """The text or payload of some candidates; None if none could have any."""
        column: Any = self.event.candidates.get(name)
        values = [column[row] for row in rows] if column else None
        return self.found.fill(name, rows, values) if self.found else values

    def objective(self, name: str) -> Array:
        values = columns.keyed(self.event.candidates, "objectives", name) or [None] * self.count
        if self.found and (kept := self.found.fill("objectives", range(self.count), None)):
            values = [
                (k or {}).get(name) if v is None else v for v, k in zip(values, kept, strict=True)
            ]
        return np.array(values + [None] * self.remembered, np.float64)

    def texts(self) -> list[str | None]:
        texts = self.event.candidates.get("text") or [None] * self.count
        if self.remembered and self.event.history:
            texts = (
                texts
                + (self.event.history.get("text") or [None] * self.remembered)[-self.remembered :]
            )
        return (self.found and self.found.fill("text", range(len(texts)), texts)) or texts

    def _text_matrix(self) -> Array:
        texts = self.texts()
        if not any(texts):
            return NO_MATRIX
        self._limits.check_all_pairs(self.count)
        self._limits.check_work(cost.text_work(texts))
        return edit_similarities(texts)

    def _set_text(self) -> Array:
        """Each field's cells, then the values that rules ask for, then the target's categories."""
        event, parts = self.event, list[Any]()
        for field in self._plan.fields:
            parts.append(columns.set_field(event.candidates, field))
            if event.history:
                parts.append(columns.set_field(event.history, field)[self._recent])
        if self._plan.rulebook:
            parts.append(self._plan.rulebook.wanted)
        if event.target:
            parts.append(list(event.target))
        return cells.write(parts)

    def _given_vectors(self) -> Vectors | None:
        own = columns.embeddings(self.event.candidates, "candidates", self._limits)
        if not self.event.history:
            return own
        past = columns.embeddings(self.event.history, "history", self._limits)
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
        if own:
            matrix[: self.count] = own.matrix
            present[: self.count] = True if own.present is None else own.present
        if past:
            matrix[self.count :] = past.matrix[self._recent]
            present[self.count :] = True if past.present is None else past.present[self._recent]
        return Vectors(matrix, present)

    def _measured(self, matrix: Array) -> tuple[Array, Array]:
        try:
            return inverse_norms(matrix)
        except NotFiniteError as error:
            past = error.row - self.count
            location = ("candidates", "embedding", error.row)
            if past >= 0:
                location = ("history", "embedding", self._recent.start + past)
            raise FieldError(location, str(error)) from None
