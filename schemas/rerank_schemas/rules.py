"""Business rules, as a profile and a request both write them."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator
from pydantic_core import PydanticCustomError

from rerank_schemas.conditions import Strict, Where
from rerank_schemas.values import AnySpelling, Count, Each


def _always(hard: bool) -> bool:
    if not hard:
        raise ValueError("this type of rule is always hard")
    return hard


def _printable(name: str) -> str:
    if not name.isprintable():
        raise ValueError("holds a character that cannot be printed")
    return name


AlwaysHard = Annotated[bool, AfterValidator(_always)]
Positive = Annotated[Count, AnySpelling]


class BaseRule(Strict):
    name: Annotated[str, Field(min_length=1, max_length=64), AfterValidator(_printable)] | None = (
        None
    )

    def _one_of(self, first: str, second: str) -> Self:
        if (getattr(self, first) is None) == (getattr(self, second) is None):
            raise ValueError(f"needs either {first} or {second}")
        return self


class Cap(BaseRule):
    """Limits the items for each value of `field`, or each combination of several fields' values."""

    type: Literal["cap"]
    field: str | Annotated[tuple[str, ...], Field(min_length=1, max_length=8)] | None = None
    where: Where | None = None
    max: Positive | None = None
    share: float | None = Field(None, gt=0, le=1)
    window: Positive | None = None
    hard: bool = False

    @property
    def fields(self) -> tuple[str, ...]:
        return (self.field,) if isinstance(self.field, str) else self.field or ()

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.field is None and self.where is None:
            raise ValueError("needs a field, a where, or both")
        return self._one_of("max", "share")


class Pin(BaseRule):
    """Gives a position, counted from 1, to the best match."""

    type: Literal["pin"]
    position: Positive
    where: Where
    every: Positive | None = None
    exclusive: bool = False
    hard: bool = False


class Quota(BaseRule):
    """Asks for at least `min` matches."""

    type: Literal["quota"]
    min: Positive
    where: Where
    hard: bool = False


class Boost(BaseRule):
    """Multiplies the relevance of matches by `factor`, or adds `add` to it."""

    type: Literal["boost"]
    factor: float | None = Field(None, ge=0, le=1e6)
    add: float | None = Field(None, ge=-1e9, le=1e9)
    where: Where

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        return self._one_of("factor", "add")


class Exclude(BaseRule):
    """Matches are never returned."""

    type: Literal["exclude"]
    where: Where
    hard: AlwaysHard = True


class Dedupe(BaseRule):
    """No item is this similar, or more, to another in the list or the remembered history."""

    type: Literal["dedupe"]
    similarity: float = Field(gt=0, le=1)
    hard: AlwaysHard = True


class Total(BaseRule):
    """Keeps the list's sum of a field within `max`."""

    type: Literal["total"]
    field: str
    max: Annotated[float, Field(ge=0), AnySpelling]
    hard: AlwaysHard = True


# These decide which item may fill a slot. The others act before the list is made.
Constraint = Cap | Pin | Quota | Dedupe | Total
Rule = Annotated[Constraint | Boost | Exclude, Field(discriminator="type")]

MAX_REQUEST_RULES, MAX_REQUEST_CONDITIONS, MAX_REQUEST_VALUES = 100, 200, 100_000


def _within_limits(rules: Any) -> Any:
    """Counts before any model is built, so that a flood of rules is cheap to refuse."""
    if isinstance(rules, list):
        _at_most(MAX_REQUEST_RULES, len(rules), "rules")
        conditions = values = 0
        for rule in rules:
            where = rule.get("where") if isinstance(rule, dict) else None
            for match in where.values() if isinstance(where, dict) else ():
                while match is not None:
                    conditions += 1
                    values += len(match) if isinstance(match, list) else 1
                    _at_most(MAX_REQUEST_CONDITIONS, conditions, "conditions")
                    match = match.get("not") if isinstance(match, dict) else None
        _at_most(MAX_REQUEST_VALUES, values, "values")
    return rules


def _at_most(most: int, count: int, unit: str) -> None:
    if count > most:
        raise PydanticCustomError(
            "too_large", f"more than the {most:,} {unit} allowed in a request"
        )


RequestRules = Annotated[
    Each[Rule], Field(max_length=MAX_REQUEST_RULES), BeforeValidator(_within_limits)
]
