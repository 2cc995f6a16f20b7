"""The checks on the rules that an event brings with it."""

from collections.abc import Sequence

from rerank_schemas import CandidateList
from rerank_schemas.rules import Exclude, Rule
from rerank_worker.catalog import Catalog
from rerank_worker.catalog.checks import RuleFault
from rerank_worker.config import Settings
from rerank_worker.config.formats import KEYED_FIELDS
from rerank_worker.config.rules import conflicts, label_of, type_faults
from rerank_worker.errors import FieldError
from rerank_worker.pipeline.items import Items
from rerank_worker.pipeline.profile import CompiledProfile
from rerank_worker.pipeline.rules import CompiledRules
from rerank_worker.ranking.constraints import MAX_CONSTRAINTS


def with_request_rules(profile: CompiledProfile, event: CandidateList) -> CompiledRules:
    """The profile's rules, and then the event's, if they can be kept."""
    rules = event.rules or ()
    for number, fault in conflicts(rules, profile.config.order == "score", profile.unconstrained):
        raise FieldError(("rules", number), fault)
    if types := profile.rules.reads.types:
        for number, fault in type_faults(rules, types):
            raise FieldError(("rules", number), fault)
    compiled = profile.rules.extended(rules, "request.")
    if (count := len(compiled.constraints)) > MAX_CONSTRAINTS:
        problem = (
            f"{count} rules that decide slots, with the profile's; the most is {MAX_CONSTRAINTS}"
        )
        raise FieldError(("rules",), problem, "too_large")
    return compiled


def check_exclusions(
    rules: Sequence[Rule], items: Items, catalog: Catalog, settings: Settings
) -> None:
    """Raises `FieldError` for a request's ban that could miss an item of the catalog."""
    for number, rule in enumerate(rules):
        if not isinstance(rule, Exclude) or not items.count:
            continue
        for field in rule.where:
            if _was_left_out(field, catalog, settings) and not _all_candidates_have(field, items):
                problem = (
                    "the catalog has not loaded it; name it in a profile, or in [catalog] fields"
                )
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
    return None not in items.cells.by_name[field][: items.count]


def _refusal(rule: Rule, number: int, field: str, problem: str) -> FieldError:
    error = FieldError(("rules", number, "where", field), problem)
    error.bans = [label_of(rule, number, "request.")]
    return error
