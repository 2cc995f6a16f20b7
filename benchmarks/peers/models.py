"""The JSON events, as pydantic models."""

from typing import Any

from pydantic import BaseModel


class Event(BaseModel):
    request_id: str
    user_id: str | None = None
    k: int = 10


class Row(BaseModel):
    id: str
    score: float
    categories: list[str] | None = None
    embedding: list[float] | None = None
    payload: Any = None


class RowList(Event):
    candidates: list[Row]


class Columns(BaseModel):
    id: list[str]
    score: list[float]
    categories: list[list[str]] = []
    embedding: str | None = None


class ColumnList(Event):
    candidates: Columns


class Item(BaseModel):
    sku: str
    tags: list[str]
    seller: str
    rating: float


class Prediction(BaseModel):
    score: float


class Recommendation(BaseModel):
    item: Item
    model: Prediction


class Page(BaseModel):
    size: int
    recs: list[Recommendation]


class User(BaseModel):
    id: str


class Where(BaseModel):
    id: list[str]


class Exclusion(BaseModel):
    where: Where


class NestedList(BaseModel):
    request_id: str
    user: User
    page: Page
    rules: list[Exclusion]
