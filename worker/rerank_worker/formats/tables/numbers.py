"""Numbers and dates as spreadsheets spell them. Each reader raises ValueError, fit for the user."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime

from rerank_worker.formats.tables.lists import shown

# In a column of numbers or dates, these stand for no value.
GAPS = frozenset(
    spelling
    for word in ("N/A", "#N/A", "NA", "<NA>", "NaN", "NaT", "null", "None", r"\N")
    for spelling in (word, word.lower(), word.upper(), word.title())
)

# One mark before three digits may part thousands or decimals.
_EITHER = re.compile(r"[-+]?[1-9][0-9]{0,2}([.,])[0-9]{3}")
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}([.,' \u00a0\u202f\u2019])[0-9]{3}(?:\1[0-9]{3})*")

_TIME = re.compile(
    r"(?P<day>.+?)Z?(?:[\sT,]+(?P<clock>[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?)"
    r"\s*(?P<half>[AP]M)?\s*(?P<zone>Z|UTC|GMT|[-+][0-9:]{2,5})?)?",
    re.IGNORECASE,
)
_YEAR_LAST = re.compile(r"([0-9]{1,2})[-/]([0-9]{1,2})[-/][0-9]{4}\b")
_PLAIN_DAYS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
DAY_FIRST, MONTH_FIRST = "%d %m %Y", "%m %d %Y"


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that these cells show to be decimal ones."""
    marks = set()
    for cell in cells:
        mark = cell[max(cell.rfind("."), cell.rfind(","))]
        if mark in ".," and not _EITHER.fullmatch(cell):
            marks.add(mark if cell.count(mark) == 1 else ",."[mark == ","])
    return marks


def number(decimal_mark: str | None, cell: str) -> float:
    """`decimal_mark` settles 1,234 and 1.234, which are refused if it is None."""
    text = cell.replace("\u2212", "-")
    if (either := _EITHER.fullmatch(text)) and either[1] != decimal_mark:
        raise ValueError(
            f"{cell} could be thousands or decimals; drop the thousands mark, or use a point"
        )
    if not either and (whole := _THOUSANDS.match(text)):
        rest = text[whole.end() :]
        if not rest or (rest[0] in ".," and rest[0] != whole[1]):
            text = whole[0].replace(whole[1], "") + rest
    with suppress(ValueError):
        if math.isfinite(found := float(text.replace(",", "."))):
            return found
    raise ValueError(f"{shown(cell)} is not a number")


def date_orders(cells: Iterable[str]) -> set[str]:
    """The orders that these cells prove, with a day past the 12th."""
    starts = filter(None, map(_YEAR_LAST.match, cells))
    pairs = [(int(start[1]), int(start[2])) for start in starts]
    return {DAY_FIRST if a > b else MONTH_FIRST for a, b in pairs if max(a, b) > 12}


def iso_date(order: str | None, cell: str) -> str:
    """`order` settles 01/02/2026, which is refused if it is None."""
    with suppress(ValueError):
        datetime.fromisoformat(cell)
        return cell
    if (start := _YEAR_LAST.match(cell)) and int(start[1]) != int(start[2]):
        if not order:
            raise ValueError(
                f"{shown(cell)} could have the day or the month first; write dates as 2026-01-31"
            )
        forms: tuple[str, ...] = (order,)
    else:
        forms = (DAY_FIRST, *_PLAIN_DAYS)  # with points, the day always comes first
    if parts := _TIME.fullmatch(cell):
        for form in forms:
            with suppress(ValueError):
                day = datetime.strptime(re.sub(r"[-/.,\s]+", " ", parts["day"]), form)
                text = f"{day.date()}{_iso_time(parts)}"
                datetime.fromisoformat(text)
                return text
    raise ValueError(f"{shown(cell)} is not a date; write dates as 2026-01-31")


def _iso_time(parts: re.Match[str]) -> str:
    if not parts["clock"]:
        return ""
    hour, rest = parts["clock"].split(":", 1)
    if half := parts["half"]:
        hour = int(hour) % 12 + 12 * (half.upper() == "PM")
    zone = parts["zone"] or ""
    return f"T{int(hour):02}:{rest}{'Z' if zone.isalpha() else zone}"
