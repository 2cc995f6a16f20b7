"""Several events as one set of arrays, and their lists as another.

`layout` says where each event lies in them. Indexing either with an event's number gives what a
strategy that takes one event at a time is given, or gives back.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from rerank_worker.ranking.candidates import Candidates, candidates_of, ranked_rows
from rerank_worker.ranking.constraints import NO_BATCH_RULES, Rules, rules_of
from rerank_worker.ranking.layout import lay_out, owners
from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.similarity import Features, features_of, only_vectors
from rerank_worker.ranking.strategy import RankingInput, Selection

# What is known of each list as a whole. After its length come the fields of `Selection`.
LIST = np.dtype(
    [
        ("length", np.int64),
        ("broken_rules", np.int64),
        ("eligible", np.int64),
        ("no_features", np.bool_),
        ("ending_rules", np.int64),
        ("over_budget", np.bool_),
    ],
    align=True,
)


@dataclass(slots=True)
class Batch:
    """Everything that a strategy is told about some events of one profile.

    Attributes:
        items: The most rows that any event has, which is enough for an array by item.
        slots: The most slots that any event has, in its remembered history and its list.
        targets: Each event's `RankingInput.target`, if any has one.
        request_ids: Each event's id, if they have any.
    """

    layout: Array
    features: Features
    candidates: Candidates
    items: int
    slots: int
    rules: Rules = NO_BATCH_RULES
    targets: Sequence[Array | None] = ()
    request_ids: Sequence[str | int] = ()

    @classmethod
    def of(cls, inputs: RankingInput) -> Self:
        """Returns a batch of one event, for the kernels alone."""
        features = inputs.features
        candidates = inputs.candidates
        remembered = len(candidates.history)
        rules = NO_BATCH_RULES
        if len(inputs.rules.table):
            own = inputs.rules
            rules = own._replace(table=own.table[None], positions=own.positions[None])
            candidates = candidates._replace(history=np.append(own.earlier, candidates.history))
        recent = len(candidates.history)
        layout = lay_out([(features.rows - recent, recent, inputs.k)], 0, recent, remembered)
        layout["ranked"] = len(candidates.order)
        layout["width"] = features.sets.width
        layout["max_size"] = features.sets.max_size
        layout["is_weighted"] = len(features.sets.weights) > 0
        layout["matrix_rows"] = len(features.matrix)
        layout["text_rows"] = len(features.text_matrix)
        return cls(layout, features, candidates, inputs.items, inputs.slots, rules)

    def __len__(self) -> int:
        return len(self.layout)

    def __getitem__(self, number: int) -> RankingInput:
        event = dict(zip(self.layout.dtype.names or (), self.layout.item(number), strict=True))
        return RankingInput(
            features_of(self.features, event),
            candidates_of(self.candidates, event),
            event["k"],
            rules_of(self.rules, self.candidates.history, event, number),
            self.targets[number] if self.targets else None,
            self.request_ids[number] if self.request_ids else "",
        )

    def is_uniform(self) -> bool:
        """Returns whether embeddings are the only source of similarity in all events or none.

        Some strategies keep another kind of state for such events.
        """
        if len(self.layout) == 1 or not self.features.vector_weight or only_vectors(self.features):
            return True
        layout = self.layout
        width = layout["width"] * len(self.features.set_weights)
        return bool(((width + layout["matrix_rows"] > 0) | (layout["ranked"] == 0)).all())


@dataclass(slots=True)
class Selections:
    """The lists of a batch. The first three arrays have all their picks, one list after another.

    Attributes:
        lists: A `LIST` for each event.
        blocked_by: As in `Selection`, in event order.
    """

    rows: Array
    gains: Array
    deciding_rules: Array
    lists: Array
    blocked_by: Array
    layout: Array

    @classmethod
    def of(cls, each: Sequence[Selection], layout: Array) -> Self:
        """Returns the lists of a batch, given a `Selection` for each of its events."""
        lists = [
            (
                len(one.rows),
                one.broken_rules,
                one.eligible,
                one.no_features,
                one.ending_rules,
                one.over_budget,
            )
            for one in each
        ]
        return cls(
            np.concatenate([one.rows for one in each]),
            np.concatenate([one.gains for one in each]),
            np.concatenate([one.deciding_rules for one in each]),
            np.array(lists, LIST),
            np.concatenate([one.blocked_by for one in each]),
            layout,
        )

    def __iter__(self) -> Iterator[Selection]:
        first_pick = 0
        first_row = 0
        for figures, rows in zip(self.lists.tolist(), self.layout["rows"].tolist(), strict=True):
            length, broken_rules, eligible, no_features, ending_rules, over_budget = figures
            picks = slice(first_pick, first_pick + length)
            yield Selection(
                self.rows[picks],
                self.gains[picks],
                self.deciding_rules[picks],
                broken_rules,
                eligible,
                no_features,
                ending_rules,
                self.blocked_by[first_row : first_row + rows],
                over_budget,
            )
            first_pick += length
            first_row += rows

    def in_order_of(self, candidates: Candidates) -> Selections:
        """Returns the same picks, each list sorted as its rows stand among the `candidates`."""
        ranked = ranked_rows(self.layout, candidates)
        place_of_row = np.empty(len(candidates.status), np.int64)
        place_of_row[ranked] = np.arange(len(ranked))
        first_rows = self.layout["first_row"][owners(self.lists["length"])]
        permutation = place_of_row[first_rows + self.rows].argsort()
        return Selections(
            self.rows[permutation],
            self.gains[permutation],
            self.deciding_rules[permutation],
            self.lists,
            self.blocked_by,
            self.layout,
        )
