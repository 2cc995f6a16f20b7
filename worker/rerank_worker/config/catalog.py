"""Where the catalog comes from, and how it is written."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from rerank_schemas.candidates import CANDIDATE_FIELDS
from rerank_schemas.values import Attribute
from rerank_worker.config.formats import KEYED_FIELDS, Encoding, FieldPaths
from rerank_worker.config.kafka import TopicName
from rerank_worker.config.section import Section
from rerank_worker.errors import describe

ITEM_FIELDS = tuple(name for name in CANDIDATE_FIELDS if name != "score")
SNAPSHOT_SUFFIX = ".catalog"


class Catalog(Section):
    model_config = ConfigDict(serialize_by_alias=True)

    path: Path | None = None
    topic: TopicName | None = None
    unknown_items: Literal["keep", "drop"] = "keep"
    fields: FieldPaths = {}
    separators: dict[str, str] = {}
    format: Literal["json", "csv", "parquet", "avro", "protobuf"] | None = None
    # Of a CSV file.
    delimiter: Annotated[str, Field(min_length=1)] | None = None
    columns: tuple[str, ...] = ()
    # Of a topic.
    deleted: dict[str, Attribute] = {"__deleted": [True, "true"]}
    schema_file: Path | None = Field(None, alias="schema")  # pydantic has a `schema` of its own
    message: str | None = None
    key_schema: Path | None = None
    key_message: str | None = None

    @property
    def is_set(self) -> bool:
        return bool(self.path or self.topic)

    @property
    def is_snapshot(self) -> bool:
        """By name alone, since `format` and its kin then tell `catalog build` about its source."""
        return self.path is not None and self.path.suffix == SNAPSHOT_SUFFIX

    @property
    def attributes(self) -> tuple[str, ...]:
        """Those to load although no profile names them."""
        parts = (name.partition(".") for name in self.fields)
        return tuple(key for field, _, key in parts if field == "attributes" and key)

    @property
    def value_encoding(self) -> Encoding:
        return self._encoding(self.schema_file, self.message)

    @property
    def key_encoding(self) -> Encoding:
        """Of the keys that are not plain text."""
        if self.format == "protobuf" and not self.key_message:
            return Encoding.model_validate({})
        schema = self.key_schema or (self.schema_file if self.key_message else None)
        return self._encoding(schema, self.key_message)

    def _encoding(self, schema: Path | None, message: str | None) -> Encoding:
        # "csv" and "parquet" tell `catalog publish` about its file, whose items it sends as JSON.
        name = self.format if self.format in ("avro", "protobuf") else "json"
        return Encoding.model_validate({"format": name, "schema": schema, "message": message})

    @field_validator("fields")
    @classmethod
    def _fields_of_items(cls, fields: dict[str, str]) -> dict[str, str]:
        for name, path in fields.items():
            owner, _, key = name.partition(".")
            if name not in ITEM_FIELDS and not (owner in KEYED_FIELDS and key):
                hint = f'; an attribute is written "attributes.{name}"'
                raise ValueError(f"{name} is not a field of an item{hint * (name != 'score')}")
            if not path.strip():
                raise ValueError(f"{name} needs a heading or a path")
        return fields

    @field_validator("delimiter")
    @classmethod
    def _usable_delimiter(cls, delimiter: str | None) -> str | None:
        if delimiter == r"\t":  # as it comes from TOML's single quotes, and from the environment
            return "\t"
        if delimiter and set(delimiter) & set('"\r\n'):
            raise ValueError("cannot hold a quote or a line break")
        return delimiter

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.path and self.topic:
            raise ValueError("set path or topic, not both")
        if self.unknown_items == "drop" and not self.is_set:
            raise ValueError("unknown_items needs a path or a topic")
        if (self.delimiter or self.columns) and self.format not in (None, "csv"):
            raise ValueError('delimiter and columns are for format = "csv"')
        if self.path and self.format == "protobuf":
            raise ValueError('format = "protobuf" is for a topic')
        if self.path and self.deleted != type(self).model_fields["deleted"].default:
            raise ValueError("deleted is for a topic; with a file, use an exclude rule")
        try:
            _ = self.value_encoding, self.key_encoding
        except ValidationError as error:
            raise ValueError(describe(error)) from None
        return self
