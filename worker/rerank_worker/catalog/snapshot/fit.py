"""Whether a snapshot serves a configuration other than the one that built it.

How a file is read depends on the profiles: they choose its columns, and their rules expose cells
that could be read in two ways. Where that could matter, the snapshot is refused, since a rule must
never silently match nothing.
"""

import re
import unicodedata
from collections.abc import Iterator, Set
from itertools import chain

import numpy as np

from rerank_worker.catalog.lookup import Stores
from rerank_worker.catalog.set_fields import SetFields
from rerank_worker.catalog.snapshot.origin import Origin, loaded_by, name_of
from rerank_worker.config import Settings
from rerank_worker.config.rules import numbers_of
from rerank_worker.errors import path_of
from rerank_worker.formats.columns import NotComparable
from rerank_worker.formats.tables.headings import Role
from rerank_worker.formats.tables.layout import Layout
from rerank_worker.formats.tables.lists import MARKS, shown, split

_ANY_MARK = re.compile(f"[{MARKS}]")
_DECIMAL = re.compile(r"-?[0-9]+[.,][0-9]+")
_THOUSANDS_OR_DECIMALS = re.compile(r"[-+]?[1-9][0-9]{0,2}\.[0-9]{3}")


def fit(origin: Origin, stores: Stores, settings: Settings) -> str | None:
    """Readies the stores for these settings, or says why they could differ from their source."""
    misfits = _misfits(origin, stores, settings)
    return next(chain(misfits, _add_number_fields(origin, stores, settings)), None)


def _misfits(origin: Origin, stores: Stores, settings: Settings) -> Iterator[str]:
    source = settings.catalog
    for setting in ("fields", "separators"):
        for key, _ in sorted(getattr(source, setting).items() - getattr(origin, setting).items()):
            yield f"was built with another catalog.{setting} for {path_of([key])}"
    for setting in ("delimiter", "columns"):
        if getattr(source, setting) not in (None, (), getattr(origin, setting)):
            yield f"was built with another catalog.{setting}"
    if (dimensions := stores.vectors.shape[1]) > settings.limits.max_dimensions:
        yield f"has embeddings of {dimensions} dimensions, more than limits.max_dimensions"

    as_built = source.model_copy(update={"fields": origin.fields, "separators": origin.separators})
    layout = Layout(settings.model_copy(update={"catalog": as_built}))
    for heading, role in sorted(set(loaded_by(layout, origin.headings)) - set(origin.loaded)):
        yield f"was built without {path_of([role])}, which its source has as {path_of([heading])}"
    in_json = stores.json.objectives | (stores.json.names & {"text"})
    for profile in settings.profiles.values():
        for name in sorted(in_json.intersection(profile.set_fields()) - {*stores.sets.fields}):
            yield f"was built without {path_of([name])} as a field that rules can read"
    for each, sought in layout.headings.sought.items():
        if name_of(each) in stores.sets.fields:
            yield from _doubtful_values(origin, stores, layout, each, sought)


def _add_number_fields(origin: Origin, stores: Stores, settings: Settings) -> Iterator[str]:
    """Works out the columns for comparisons that the build did not make. Yields any misfit."""
    sets, columns = stores.sets, stores.numbers.columns
    rules = [rule for profile in settings.profiles.values() for rule in profile.rules]
    for name, kind in numbers_of(rules):
        if (name, kind) in columns or name in ("id", "score"):
            continue
        if name not in sets.fields:  # only events have it
            columns[name, kind] = np.broadcast_to(np.nan, (len(stores.vectors), 2))
            continue
        if origin.format == "csv":  # there, a decimal comma may have become a point
            doubted = origin.sought.get(name, ())
            values = sets.containing(name, b".") if origin.delimiter == ";" else doubted
            for value in filter(_THOUSANDS_OR_DECIMALS.fullmatch, values):
                yield f"has {value} in {path_of([name])}, which could be thousands or decimals"
        try:
            columns[name, kind] = sets.extremes(name, kind)
        except NotComparable as error:
            yield f"has a value of {path_of([name])} that is {error}"


def _doubtful_values(
    origin: Origin, stores: Stores, layout: Layout, role: Role, sought: Set[str]
) -> Iterator[str]:
    """The source's text was cut up and read in the light of the values that rules then named."""
    name = name_of(role)
    earlier = set(origin.sought.get(name, ()))
    # A rule that has gone may have settled a doubt about those that stay.
    new = sorted(sought - earlier if earlier <= sought else sought)
    was_compared = any(name == field for field, _ in stores.numbers.columns)
    if origin.format == "csv" and (was_compared or role in layout.headings.kinds):
        # Cells that are compared lose their spelling: 007 becomes 7, and N/A nothing.
        if sought and was_compared != (role in layout.headings.kinds):
            read_as = "numbers or dates" if was_compared else "text"
            yield f"read {path_of([name])} as {read_as}, unlike a rule that names a value of it"
        return
    if not new:
        return
    headings = (heading for heading, read_as in origin.loaded if Role.named(read_as) == role)
    is_stated = any(layout.separators.stated(heading) is not None for heading in headings)
    if origin.format in ("csv", "parquet") and not is_stated:
        yield from _lists_kept_whole(stores.sets, name, new, sought)
    if origin.format != "csv":
        return
    marks = "" if is_stated else MARKS
    readings = [(value, split(value, mark)) for value in new for mark in marks if mark in value]
    readings += [(value, [other]) for value in new for other in _respellings(value)]
    # A cell keeps its spelling, such as 7.0, where a rule spells it so.
    readings += [(v, [old]) for old in sorted(earlier - sought) for v in _respellings(old) & sought]
    held = stores.sets.held(name, {part for _, parts in readings for part in parts})
    for value, parts in readings:
        if parts and held.issuperset(parts):
            read_as = " and ".join(map(shown, parts))
            yield f"may have read {shown(value)}, which a rule on {name} names, as {read_as}"


def _respellings(value: str) -> set[str]:
    """What else a CSV cell with this text may have become, or been."""
    if not _DECIMAL.fullmatch(value):
        return set()
    whole = re.sub("[.,]0+$", "", value)
    return {value.replace(",", "."), value.replace(".", ","), whole} - {value}


def _lists_kept_whole(
    sets: SetFields, name: str, new: list[str], sought: Set[str]
) -> Iterator[str]:
    named = {unicodedata.normalize("NFC", value) for value in new}
    # Stored text is escaped as in JSON, so a backslash is how a line break shows.
    for value in sets.containing(name, MARKS.replace("\n", "\\").encode()):
        if value not in sought:
            for part in filter(named.__contains__, map(str.strip, _ANY_MARK.split(value))):
                yield f"keeps {shown(value)} whole, but a rule on {name} names {shown(part)}"
