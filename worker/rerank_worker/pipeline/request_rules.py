"""The checks on the rules that an event brings with it."""

from collections.abc import Hashable, Sequence
from itertools import chain

from rerank_schemas.rules import Exclude, Pin, Rule
from rerank_worker.catalog import Catalog
from rerank_worker.catalog.checks import RuleFault
from rerank_worker.config import Settings
from rerank_worker.config.formats import KEYED_FIELDS
from rerank_worker.config.rules import conflicts, label_of, type_faults
from rerank_worker.errors import FieldError
from rerank_worker.formats.events import Event
from rerank_worker.pipeline.conditions import shape_of
from rerank_worker.pipeline.items import Items
from rerank_worker.pipeline.profile import CompiledProfile
from rerank_worker.pipeline.rules import CompiledRules
from rerank_worker.ranking.constraints import MAX_CONSTRAINTS


def shape_of_rules(rules: Sequence[Rule]) -> Hashable:
    """Returns what two events' rules must have in common to be compiled and matched together."""
    shapes = []
    for rule in rules:
        settings = vars(rule).copy()
        # Pins with the same `where` allow each other, so theirs must be the same in all events.
        if not isinstance(rule, Pin) and (where := settings.get("where")):
            settings["where"] = [(field, shape_of(match)) for field, match in where.items()]
        shapes.append(settings)
    return repr(shapes)


def with_request_rules(profile: CompiledProfile, events: Sequence[Event]) -> CompiledRules:
    """Returns the profile's rules and then the events', or raises if those cannot be kept."""
    lists = [event.envelope.rules or () for event in events]
    types = profile.rules.reads.types
    for rules in lists:
        faults = conflicts(rules, profile.config.order == "score", profile.unconstrained)
        for number, fault in chain(faults, type_faults(rules, types) if types else ()):
            raise FieldError(("rules", number), fault)
    compiled = profile.rules.extended(lists, "request.")
    if (count := len(compiled.constraints)) > MAX_CONSTRAINTS:
        problem = (
            f"{count} rules that decide slots, with the profile's; the most is {MAX_CONSTRAINTS}"
        )
        raise FieldError(("rules",), problem, "too_large")
    return compiled


def check_exclusions(items: Items, catalog: Catalog, settings: Settings) -> None:
    """Raises `FieldError` for a request's ban that could miss an item of the catalog."""
    for event in items.batch.events:
        for number, rule in enumerate(event.envelope.rules or ()):
            if isinstance(rule, Exclude) and event.count:
                _check_exclusion(rule, number, items, catalog, settings)


def _check_exclusion(
    rule: Exclude, number: int, items: Items, catalog: Catalog, settings: Settings
) -> None:
    for field in rule.where:
        if _was_left_out(field, catalog, settings) and not _all_candidates_have(field, items):
            problem = "the catalog has not loaded it; name it in a profile, or in [catalog] fields"
            raise _refusal(rule, number, field, problem)
    try:
        if catalog.checks:
            catalog.checks.check_lists([rule])
    except RuleFault as fault:
        raise _refusal(rule, number, fault.field, f"in the catalog, {fault}") from None


def _was_left_out(field: str, catalog: Catalog, settings: Settings) -> bool:
    """Returns whether the catalog's source has a field that was not loaded."""
    if field in ("id", "score") or catalog.has_loaded(field):
        return False
    names = [f"{holder}.{field}" for holder in KEYED_FIELDS]
    mapped = [settings.input.fields[name] for name in names if name in settings.input.fields]
    return catalog.origin.heading_for([field, *names, *mapped]) is not None


def _all_candidates_have(field: str, items: Items) -> bool:
    return None not in items.cells.of(field)[: items.rows.candidates]


def _refusal(rule: Rule, number: int, field: str, problem: str) -> FieldError:
    error = FieldError(("rules", number, "where", field), problem)
    error.bans = [label_of(rule, number, "request.")]
    return error
