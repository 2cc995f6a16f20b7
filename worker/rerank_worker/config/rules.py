"""Business rules, which hold on the final list of every strategy."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from rerank_schemas.values import Attribute
from rerank_worker.config.section import Section
from rerank_worker.ranking.options import Count

Where = Annotated[dict[str, Attribute], Field(min_length=1)]


class Cap(Section):
    type: Literal["cap"]
    field: str
    max: Count
    window: Count | None = None
    hard: bool = False


class Pin(Section):
    type: Literal["pin"]
    position: Count
    where: Where
    hard: bool = False


class Quota(Section):
    type: Literal["quota"]
    min: Count
    where: Where
    hard: bool = False


class Boost(Section):
    type: Literal["boost"]
    factor: Annotated[float, Field(ge=0, le=1e6)]
    where: Where


class Exclude(Section):
    type: Literal["exclude"]
    where: Where
    hard: bool = True

    @field_validator("hard")
    @classmethod
    def _always_hard(cls, hard: bool) -> bool:
        if not hard:
            raise ValueError("an exclude rule is always hard")
        return hard


SlotRule = Cap | Pin | Quota
Rule = Annotated[SlotRule | Boost | Exclude, Field(discriminator="type")]


def fields_of(rule: Rule) -> list[str]:
    return [rule.field] if isinstance(rule, Cap) else list(rule.where)
