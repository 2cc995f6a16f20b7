"""Settings from a TOML file, then the environment, then flags."""

import os
import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError, create_model
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsError

from rerank_worker.config.kafka import Kafka
from rerank_worker.config.settings import Settings
from rerank_worker.errors import ConfigError, describe

_BESIDE_THE_FILE = (
    ("input", "schema"),
    ("catalog", "path"),
    ("catalog", "schema"),
    ("catalog", "key_schema"),
)


def load_settings(path: Path | None = None, overrides: dict[str, Any] | None = None) -> Settings:
    tables = _merged(_merged(_read(path) if path else {}, _environment()), overrides or {})
    try:
        return Settings.model_validate(tables)
    except ValidationError as error:
        raise ConfigError(describe(error)) from None


def _read(path: Path) -> dict[str, Any]:
    try:
        tables = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}") from None
    # A file that names its catalog or schema means the one beside it, wherever the command is run.
    for name, key in _BESIDE_THE_FILE:
        table = tables.get(name)
        if isinstance(table, dict) and table.get(key) and isinstance(table[key], str):
            table[key] = Path(path).parent / Path(table[key]).expanduser()
    return tables


def _refuse_misspelt_variables() -> None:
    """Only near misses: Kubernetes sets RERANK_PORT and the like for a service of that name."""
    meant = {f"RERANK_{key}".upper(): f"KAFKA__{key}" for key in Kafka.model_fields}
    for table, section in Settings():
        for name, field in getattr(type(section), "model_fields", {}).items():
            key = field.alias or name
            meant[f"RERANK_{table}_{key}".upper()] = f"{table}__{key}"
    for name in map(str.upper, os.environ):
        if name in meant:
            raise ConfigError(f"{name} is not a setting; try RERANK_{meant[name].upper()}")
        table, nested, _ = name.removeprefix("RERANK_").partition("__")
        if name.startswith("RERANK_") and nested and table.lower() not in Settings.model_fields:
            raise ConfigError(f"{name} is not a setting: there is no table {table.lower()}")


def _environment() -> dict[str, Any]:
    _refuse_misspelt_variables()
    fields: Any = {name: (field.annotation, None) for name, field in Settings.model_fields.items()}
    shape = create_model("Environment", __base__=BaseSettings, **fields)
    try:
        return EnvSettingsSource(shape, env_prefix="RERANK_", env_nested_delimiter="__")()
    except SettingsError as error:
        raise ConfigError(f"environment: {error}") from None


def _merged(base: dict[str, Any], above: dict[str, Any]) -> dict[str, Any]:
    return base | {
        key: _merged(base[key], value)
        if isinstance(value, dict) and isinstance(base.get(key), dict)
        else value
        for key, value in above.items()
    }
