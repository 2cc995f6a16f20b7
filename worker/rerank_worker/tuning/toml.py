"""Settings as TOML: a whole configuration with no secrets, or one profile to paste into one."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import BaseModel, SecretStr

from rerank_worker.config import Settings
from rerank_worker.config.profile import Profile

_CREDENTIAL_MARKS = frozenset("@?")  # a URL with either may carry a password or a key


def config_toml(settings: Settings, name: str, profile: Profile, comments: list[str]) -> str:
    """The user's settings, with one profile replaced."""
    tables = _written(settings)
    _remove_secrets(tables)
    tables["profiles"] = tables.get("profiles", {}) | {name: _profile_table(profile)}
    lines = [*comments, *secrets_note(settings)]
    heading = "".join(f"# {''.join(filter(str.isprintable, line))}\n" for line in lines)
    return f"{heading}\n{tomli_w.dumps(_portable(tables))}"


def profile_toml(name: str, profile: Profile) -> tuple[str, str]:
    """A profile's options, and its rules, which follow them.

    Rules can be long, and are the same for most settings, so the report stores them only once.
    """
    table, rules = _profile_table(profile), ""
    for rule in table.pop("rules", ()):
        # tomli_w would put short rules inline, and they could then not be appended.
        header, body = tomli_w.dumps({"profiles": {name: {"rules": rule}}}).split("\n", 1)
        rules += f"\n[{header}]\n{body}"
    return tomli_w.dumps({"profiles": {name: table}}), rules


def secrets_note(settings: Settings) -> list[str]:
    paths = _remove_secrets(_written(settings))
    names = " and ".join(f"RERANK_{'__'.join(path).upper()}" for path in paths)
    return [f"recommended.toml holds no secrets: set {names} where you use it."] if names else []


def _written(model: BaseModel) -> dict[str, Any]:
    return model.model_dump(exclude_unset=True, exclude_none=True, by_alias=True)


def _profile_table(profile: Profile) -> dict[str, Any]:
    first = {"strategy": 0, "diversity": 1}
    return dict(sorted(_written(profile).items(), key=lambda option: first.get(option[0], 2)))


def _remove_secrets(tables: dict[str, Any]) -> list[tuple[str, ...]]:
    """Takes them out of every table, and returns where they were."""

    def remove(table: dict[str, Any], path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
        for key, value in list(table.items()):
            if isinstance(value, dict):
                yield from remove(value, (*path, key))
            elif _is_secret(value):
                del table[key]
                yield (*path, key)

    # A URL in a profile is a value that a rule looks for, and the rule must stay whole.
    return list(remove({name: table for name, table in tables.items() if name != "profiles"}, ()))


def _is_secret(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_is_secret, value))
    is_url = isinstance(value, str) and "://" in value
    return isinstance(value, SecretStr) or (is_url and not _CREDENTIAL_MARKS.isdisjoint(value))


def _portable(value: Any) -> Any:
    """Paths become absolute, since the file lands in another folder."""
    if isinstance(value, dict):
        return {key: _portable(each) for key, each in value.items()}
    return str(value.absolute()) if isinstance(value, Path) else value
