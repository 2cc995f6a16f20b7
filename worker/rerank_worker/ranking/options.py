"""The options that several strategies share. Each strategy's own model adds the rest.

Give a number some `examples`: the tests try them, and the first stands in for a required option.
"""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from rerank_schemas.values import Count

Share = Annotated[float, Field(ge=0, le=1)]


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def required_examples(cls) -> dict[str, object]:
        """A value for each option that has no default."""
        required = {name: field for name, field in cls.model_fields.items() if field.is_required()}
        return {name: (field.examples or [])[0] for name, field in required.items()}


class WithDiversity(Options):
    diversity: Share = 0.4


class WithWindow(Options):
    window: Count | None = None  # only the last `window` − 1 picks count


class Windowed(WithDiversity, WithWindow):
    """All that most greedy strategies need."""


class WithField(WithWindow):
    field: str = "categories"


class WithRidge(WithDiversity):
    ridge: float = Field(0.01, ge=1e-6, lt=1, examples=[0.05, 0.3])
