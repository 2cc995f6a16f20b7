"""How the settings fare on some recorded events, in words, for `check`."""

from collections import Counter
from collections.abc import Iterable

from rerank_worker.errors import InputError
from rerank_worker.pipeline.rank import rank
from rerank_worker.pipeline.warnings import warnings_of
from rerank_worker.service.handler import Handler

# These warnings mean that the settings look for something that the events do not have.
_MISMATCH_WARNINGS = (
    "rule_field_missing",
    "history_unknown",
    "no_scores",
    "no_features",
    "similarity_missing",
    "objective_missing",
)
# Requests' rules can differ in every event, so only the commonest lines are shown.
_MAX_WARNINGS = 20

# A ban goes by the name of its profile, and then by its own.
type _Ban = tuple[str, str]


class Trial:
    """A run of the settings over records, each of which comes after its place."""

    def __init__(self, handler: Handler, records: Iterable[tuple[str, bytes]]) -> None:
        self._handler = handler
        self._events_by_profile = Counter[str]()
        self._warnings = Counter[tuple[str, str]]()
        self._first_refusals: dict[_Ban, str] = {}
        # The profiles' bans are listed even if they refuse nothing.
        self._refusals = Counter[_Ban]()
        for name, profile in handler.profiles.items():
            self._refusals.update({(name, ban.label): 0 for ban in profile.rules.bans})
        for place, value in records:
            self._try(place, value)

    def warning_lines(self) -> list[str]:
        """Returns a line for each field that the settings need but some of the records lack."""
        commonest = self._warnings.most_common(_MAX_WARNINGS)
        return [f"{code} in {count} of them: {message}" for (code, message), count in commonest]

    def ban_lines(self) -> list[str]:
        """Returns a line for each ban, with the share of its profile's events that it refuses."""
        lines = []
        for (profile, label), count in self._refusals.items():
            total = self._events_by_profile[profile]
            outcome = "no event to try it on"
            if total:
                outcome = f"refuses {100 * count / total:.3g}% of events ({count} of {total})"
            lines.append(f"{label} in {profile}: {outcome}")
        return lines

    def refusals(self) -> list[str]:
        """Returns the place and the message of the first event that each ban refused."""
        return list(dict.fromkeys(self._first_refusals.values()))

    def _try(self, place: str, value: bytes) -> None:
        handler = self._handler
        try:
            document = handler.document(value)
            profile, _ = handler.profiles.choose(handler.mapping.check(document))
        except InputError:
            return
        self._events_by_profile[profile.name] += 1
        try:
            prepared = handler.prepare_one(document)
        except InputError as error:
            for label in error.bans:
                self._refusals[profile.name, label] += 1
                self._first_refusals.setdefault((profile.name, label), f"{place}: {error}")
            return
        (warnings,) = warnings_of(prepared, rank(prepared).selections)
        mismatches = [code for code in _MISMATCH_WARNINGS if code in warnings]
        self._warnings.update((code, warnings[code]) for code in mismatches)
