"""A strategy with its options, as a user writes them: side by side in one table."""

from functools import cached_property
from typing import Self

from pydantic import ConfigDict, field_validator, model_validator

from rerank_schemas.values import Count
from rerank_worker.config.section import Section
from rerank_worker.ranking.options import Options
from rerank_worker.ranking.strategies import STRATEGIES

OPTION_NAMES = {name for each in STRATEGIES.values() for name in each.options.model_fields}


class StrategyConfig(Section):
    """Keys that it does not know are the strategy's options, and that one's model checks them."""

    model_config = ConfigDict(extra="allow")

    strategy: str = "mmr"

    @cached_property
    def options(self) -> Options:
        model, owner = self._options_model()
        for name in self.written_options:
            if name in OPTION_NAMES and name not in model.model_fields:
                raise ValueError(f"{name} is not an option of {owner}")
        return model.model_validate(self.written_options)

    @property
    def written_options(self) -> dict[str, object]:
        return self.model_extra or {}

    def _options_model(self) -> tuple[type[Options], str]:
        """The model of the options, and what to call their owner in a message."""
        return STRATEGIES[self.strategy].options, f"strategy {self.strategy}"

    @field_validator("strategy")
    @classmethod
    def _known(cls, name: str) -> str:
        if name not in STRATEGIES:
            raise ValueError(f"{name!r} is not one of {', '.join(STRATEGIES)}")
        return name

    @model_validator(mode="after")
    def _options_fit(self) -> Self:
        # As checked, since the environment gives numbers as text.
        self.written_options.update(self.options.model_dump(exclude_unset=True))
        return self


class StageConfig(StrategyConfig):
    keep: Count | None = None
