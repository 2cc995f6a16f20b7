"""What a value is: when two are the same, and which number, date or flag a text spells.

Events, tables, catalogs, rules and `diversify` all ask this module, so that a ban means the same
whatever brought the value. Each `ValueError` names the value, and is fit to show to a user.
"""

import json
import math
import re
import unicodedata
from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, Literal, Self

# What the table `[types]` may say that a field holds.
FieldType = Literal["text", "id", "number", "date", "flag"]

# How a rule reads a field's values as numbers. An amount, which a total adds up, is 0 or more.
# A rule that only names a number or a date reads with the last two, which pass over other text.
Kind = Literal["number", "amount", "date", "flag", "if number", "if date"]

TRUE_WORDS = ("true", "1", "yes", "y", "t", "on")
FALSE_WORDS = ("false", "0", "no", "n", "f", "off")
_FLAG_OF = dict.fromkeys(TRUE_WORDS, True) | dict.fromkeys(FALSE_WORDS, False)

# From here on, a float cannot hold every integer.
EXACT_FLOAT_LIMIT = 2**53
_MAX_LETTERS_SHOWN = 80
_MAX_KEY_LETTERS = 256


class Ambiguous(ValueError):
    """A text that is a number or a date, but could be more than one."""


def quoted(text: str) -> str:
    """Returns a value for a message: quoted, escaped, and cut short."""
    if len(text) > _MAX_LETTERS_SHOWN:
        return f"{text[:_MAX_LETTERS_SHOWN]!r}..."
    return repr(text)


# Text


def as_text(value: Any) -> str:
    """Returns a value as text, so that 7, 7.0 and "7" are equal, and so are true and "true"."""
    if isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return json.dumps(value)


# Keyboards, web pages and word processors put these in place of plain characters.
_PLAIN_CHARACTER_OF = {
    **{chr(code + 0xFEE0): chr(code) for code in range(ord("!"), ord("~") + 1)},
    **dict.fromkeys("\u00a0\u2007\u2009\u202f\u3000", " "),
    **dict.fromkeys("\u00ad\u200b\u200e\u200f\u2060\ufeff", ""),
    **dict.fromkeys("\u2018\u2019", "'"),
    **dict.fromkeys("\u2010\u2011\u2013", "-"),
}
_LOOKALIKE = re.compile(f"[{''.join(_PLAIN_CHARACTER_OF)}]")


def folded(text: str) -> str:
    """Returns the form in which categories and attributes are compared. "" is no value.

    Letter case does not count, nor the spaces around a value, the way an accent is encoded, a
    lookalike such as a full-width letter, or a full stop after the last word.
    """
    if text.isascii():
        text = text.lower()
    else:
        text = _LOOKALIKE.sub(_plain_character, text)
        # Folding can take a letter and its accent apart, so they are composed again.
        text = unicodedata.normalize("NFC", unicodedata.normalize("NFC", text).casefold())
    text = text.strip()
    if text.endswith(".") and text[-2:-1].isalpha():
        return text[:-1]
    return text


def folded_key(key: str) -> str:
    """Returns a heading or a key in the form that is compared, where `Item ID` is `item_id`."""
    # Keys come from users, so their length in the cache is bounded.
    return _folded_key(key[:_MAX_KEY_LETTERS])


@lru_cache(maxsize=4096)
def _folded_key(key: str) -> str:
    return re.sub(r"[\s_-]+", "_", folded(key))


def _plain_character(match: re.Match[str]) -> str:
    return _PLAIN_CHARACTER_OF[match[0]]


_WHOLE_FLOAT = re.compile(r"(0|-?[1-9][0-9]*)\.0+")
_DECIMAL = re.compile(r"-?[0-9]+[.,][0-9]+")


def without_point_zero(text: str) -> str:
    """Returns "7" for "7.0", which is how a data frame writes 7. Other text is unchanged."""
    whole = _WHOLE_FLOAT.fullmatch(text)
    return whole[1] if whole else text


def other_spellings(value: Any) -> list[str]:
    """Returns the texts, besides its own, that a rule's value stands for in a field of no type."""
    text = folded(as_text(value))
    if text in ("true", "false"):
        return list(TRUE_WORDS if _FLAG_OF[text] else FALSE_WORDS)
    if text in _FLAG_OF:
        # "no" may be Norway, so it is a real false too, but not "off".
        return [as_text(_FLAG_OF[text])]
    if not _DECIMAL.fullmatch(text):
        return []
    with_point = text.replace(",", ".")
    spellings = [with_point, without_point_zero(with_point)]
    if not _THOUSANDS_OR_DECIMALS.fullmatch(text):
        spellings.append(text.replace(".", ","))
    return spellings


# Flags


def read_flag(text: str) -> bool:
    """Returns the flag that a text spells."""
    flag = _FLAG_OF.get(without_point_zero(folded(text)))
    if flag is None:
        raise ValueError(f"{quoted(text)} is not a flag; write true or false, yes or no, or 1 or 0")
    return flag


# Numbers

# One mark before three digits, as in 1,234, may part thousands or decimals.
_THOUSANDS_OR_DECIMALS = re.compile(r"[-+]?[1-9][0-9]{0,2}(?P<mark>[.,])[0-9]{3}")
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}(?P<mark>[.,' ])[0-9]{3}(?:(?P=mark)[0-9]{3})*")
_OTHER_MARK = {".": ",", ",": "."}
_DIGIT = re.compile(r"\d")
_LEADING_ZERO = re.compile(r"\s*0[0-9]")

# A currency is a code such as USD, or a symbol such as € or R$, before or after the digits.
_CURRENCY = r"[A-Z]{3}|usd|eur|gbp|[A-Z]{0,2}[$£¥\u20a0-\u20c0]|kr\.?|zł|Kč|円|元"
_AMOUNT = re.compile(
    rf"(?P<sign>[-+]?)(?P<before>{_CURRENCY})?\s?"
    r"(?P<digits>[-+]?[.,]?\d(?:[\d.,'\s]*\d)?)"
    rf"\s?(?P<after>{_CURRENCY})?"
)
_CODE_OF_SYMBOL = {"$": "USD", "US$": "USD", "€": "EUR", "£": "GBP", "¥": "JPY", "円": "JPY"}


def read_number(text: str) -> float:
    """Returns the finite number that a text spells as a program would, or raises `ValueError`."""
    number = float(text)
    if not math.isfinite(number):
        raise ValueError
    return number


def _split_amount(text: str) -> tuple[str, str | None]:
    """Returns an amount's signed digits, and its currency. Other text is returned whole."""
    if not text.isascii():
        text = _LOOKALIKE.sub(_plain_character, text).replace("\N{MINUS SIGN}", "-")
    text = text.strip()
    amount = _AMOUNT.fullmatch(text)
    if not amount:
        return text, None
    currency = amount["after"] or amount["before"]
    if currency:
        currency = _CODE_OF_SYMBOL.get(currency, currency.upper())
    return amount["sign"] + amount["digits"], currency


def _decimal_mark_of(digits: str) -> str | None:
    """Returns the decimal mark, "." or ",", if this number proves which it is."""
    position = max(digits.rfind("."), digits.rfind(","))
    if position < 0 or _THOUSANDS_OR_DECIMALS.fullmatch(digits):
        return None
    last_mark = digits[position]
    # A mark that repeats parts thousands, which leaves the other for decimals.
    return last_mark if digits.count(last_mark) == 1 else _OTHER_MARK[last_mark]


def _unambiguous_number(digits: str) -> float | None:
    """Returns the number in 1.234,5 or 1,234.5 or the like, or None if there is none."""
    if grouped := _THOUSANDS.match(digits):
        rest = digits[grouped.end() :]
        if not rest or (rest[0] in ".," and rest[0] != grouped["mark"]):
            digits = grouped[0].replace(grouped["mark"], "") + rest
    with suppress(ValueError):
        return read_number(digits.replace(",", "."))
    return None


def is_number(text: str) -> bool:
    """Returns whether a text is a number in any spelling, even an ambiguous one."""
    try:
        read_number(text)
    except ValueError:
        digits, _ = _split_amount(text)
        return _unambiguous_number(digits) is not None
    return True


def is_thousands_or_decimals(text: str) -> bool:
    """Returns whether a text is like 1,234 or 1.234, which cannot be read on its own."""
    return _THOUSANDS_OR_DECIMALS.fullmatch(text) is not None


# Dates

_DATE = re.compile(
    r"(?:(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,? )?"
    r"(?P<day>[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}"
    r"|(?P<first>[0-9]{1,2})(?P<mark>[-/.]) ?(?P<second>[0-9]{1,2})[-/.] ?[0-9]{4}"
    r"|(?:[0-9]{1,2}[-/. ]{1,2}[A-Z]{3,9}|[A-Z]{3,9}[-. ]{1,2}[0-9]{1,2})[-/., ]{1,2}[0-9]{4})Z?"
    r"(?:[\sT,]{1,3}(?P<hour>[0-9]{1,2})(?P<minutes>:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?)"
    r"\s?(?P<half>[AP]M)?\s?(?:Z|UTC|GMT)?(?P<offset>[-+][0-9:]{2,5})?)?",
    re.IGNORECASE,
)
# These formats are for a day whose punctuation has been replaced with spaces.
_DAY_FIRST = "%d %m %Y"
_MONTH_FIRST = "%m %d %Y"
_OTHER_DAYS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
# Python would take some counts of milliseconds for ISO 8601 without its hyphens.
_NINE_DIGITS = re.compile(r"[0-9]{8}[0-9.]")


def is_date(text: str) -> bool:
    """Returns whether a text is written as a date, even an ambiguous or impossible one."""
    return _DATE.fullmatch(text) is not None


def _day_order_of(date: re.Match[str]) -> str | None:
    """Returns the order of day and month, if a date that ends in its year proves it."""
    first = int(date["first"])
    second = int(date["second"])
    if max(first, second) <= 12:
        return None
    return _DAY_FIRST if first > second else _MONTH_FIRST


def _iso_time(date: re.Match[str]) -> str:
    """Returns what follows the day in ISO 8601, such as T13:05+01:00, or "" if there is no time."""
    if not date["hour"]:
        return ""
    hour = int(date["hour"])
    if half := date["half"]:
        hour %= 12
        if half.upper() == "PM":
            hour += 12
    return f"T{hour:02}{date['minutes']}{date['offset'] or ''}"


# Columns


class Notation:
    """How one column writes numbers and dates: its decimal mark, currency and order of days.

    Survey all of the column before reading any of it. What the survey proves then settles texts
    such as 1,234 and 01/02/2026, which are otherwise refused.
    """

    def __init__(self) -> None:
        self.decimal_marks: set[str] = set()
        self.day_orders: set[str] = set()
        self._currency: str | None = None
        self._has_thousands_points = False
        # A column that arrives in parts may later contradict what was assumed of 1.234.
        self._has_assumed_point = False

    @classmethod
    def of_any_column(cls) -> Self:
        """Returns a notation that reads only the texts which mean the same in every column.

        It has seen proof of every habit, so it raises `Ambiguous` for any other text.
        """
        notation = cls()
        notation.decimal_marks = {".", ","}
        notation.day_orders = {_DAY_FIRST, _MONTH_FIRST}
        notation._currency = "another currency"
        notation._has_assumed_point = True
        return notation

    def survey(self, texts: Iterable[str]) -> None:
        """Takes note of what these texts prove."""
        for text in texts:
            date = _DATE.fullmatch(text)
            if date:
                if date["mark"] in ("-", "/") and (order := _day_order_of(date)):
                    self.day_orders.add(order)
            elif "." in text or "," in text:
                digits, _ = _split_amount(text)
                mark = _decimal_mark_of(digits)
                if mark and mark not in self.decimal_marks and is_number(text):
                    self.decimal_marks.add(mark)
                if mark == "," and "." in digits and is_number(text):
                    self._has_thousands_points = True

    def read_plain(self, texts: Collection[str], kind: Kind) -> list[float] | None:
        """Reads numbers or dates that programs wrote, which is quick and needs no survey.

        Returns None unless all the texts are of that sort.
        """
        with suppress(ValueError):
            if kind in ("date", "if date") and all(text[4:5] == "-" for text in texts):
                return [_in_utc(datetime.fromisoformat(text)).timestamp() for text in texts]
            if kind == "number" and "," not in self.decimal_marks:
                numbers = list(map(float, texts))
                if math.isfinite(sum(numbers)):
                    self._note_plain_points(texts)
                    return numbers
        return None

    def _note_plain_points(self, texts: Iterable[str]) -> None:
        has_points = False
        for text in texts:
            if "." in text:
                has_points = True
                if _decimal_mark_of(text):
                    self.decimal_marks.add(".")
                    return
        if has_points and not self.decimal_marks:
            self._has_assumed_point = True

    def read(self, text: str, kind: Kind) -> float:
        """Returns a text as a number of this kind: seconds since 1970, or 1 or 0 for a flag.

        It is NaN if the text is blank, or if `kind` passes over it.
        """
        if not text.strip():
            return math.nan
        match kind:
            case "number":
                return self.number(text)
            case "amount":
                number = self.number(text)
                if number < 0:
                    raise ValueError(f"{quoted(text)} is below 0")
                return number
            case "date":
                return self.date(text).timestamp()
            case "flag":
                return read_flag(text)
        return self._read_if_any(text, kind)

    def _read_if_any(self, text: str, kind: Kind) -> float:
        """Returns the number or the date that a text spells, or NaN for any other text."""
        # 007 is a code, which the number 7 does not name.
        if not _DIGIT.search(text) or (kind == "if number" and _LEADING_ZERO.match(text)):
            return math.nan
        try:
            if kind == "if date":
                return self.date(text).timestamp()
            return self.number(text)
        except Ambiguous:
            raise
        except ValueError:
            return math.nan

    def number(self, text: str) -> float:
        """Returns the number or the amount of money that a text spells."""
        digits, currency = _split_amount(text)
        if doubtful := _THOUSANDS_OR_DECIMALS.fullmatch(digits):
            mark = doubtful["mark"]
            is_decimal = self._is_decimal_mark(mark, text, has_currency=currency is not None)
            number = float(digits.replace(mark, "." if is_decimal else ""))
        else:
            found = _unambiguous_number(digits)
            if found is None:
                raise ValueError(f"{quoted(text)} is not a number; write numbers as 1234.5")
            if self._has_assumed_point and _decimal_mark_of(digits) == ",":
                raise Ambiguous(f"{quoted(text)} has a decimal comma, unlike those before it")
            number = found
        self._currency = self._currency or currency
        if currency not in (None, self._currency):
            raise Ambiguous(
                f"{quoted(text)} is in {currency}, and others are in {self._currency}; "
                "convert them to one currency"
            )
        return number

    def _is_decimal_mark(self, mark: str, text: str, has_currency: bool) -> bool:
        """Returns whether the mark in a text such as 1,234 parts decimals, and not thousands."""
        if self.decimal_marks == {mark}:
            return True
        # Every program writes 1.234 for a fraction, so a stray 1,5 does not make it thousands.
        is_plain = mark == "." and not has_currency and not self._has_thousands_points
        if is_plain and not self.decimal_marks:
            self._has_assumed_point = True
            return True
        if not is_plain and self.decimal_marks == {_OTHER_MARK[mark]}:
            return False
        raise Ambiguous(
            f"{quoted(text)} could be thousands or decimals; "
            "write the whole column with a decimal point and no thousands mark"
        )

    def date(self, text: str) -> datetime:
        """Returns the date or the time that a text spells. With no zone, it is in UTC."""
        text = text.strip()
        if not _NINE_DIGITS.match(text):
            with suppress(ValueError):
                return _in_utc(datetime.fromisoformat(text.upper()))
        if date := _DATE.fullmatch(text):
            day_text = re.sub(r"[-/., ]+", " ", date["day"])
            for day_format in self._day_formats(date):
                with suppress(ValueError):
                    day = datetime.strptime(day_text, day_format).date()
                    return _in_utc(datetime.fromisoformat(f"{day}{_iso_time(date)}"))
        raise ValueError(f"{quoted(text)} is not a date; write dates as 2026-01-31")

    def _day_formats(self, date: re.Match[str]) -> tuple[str, ...]:
        """Returns the formats to try for a date's day."""
        if not date["first"]:
            return _OTHER_DAYS
        # With points, as in 01.02.2026, the day always comes first.
        if date["mark"] == "." or int(date["first"]) == int(date["second"]):
            return (_DAY_FIRST,)
        if order := _day_order_of(date):
            return (order,)
        if len(self.day_orders) != 1:
            raise Ambiguous(
                f"{quoted(date[0])} could have the day or the month first; "
                "write dates as 2026-01-31"
            )
        return tuple(self.day_orders)

    def standard(self, value: Any, field_type: FieldType) -> Any:
        """Returns the one spelling of a value in a field of this type, or None if it is blank."""
        if field_type in ("text", "id"):
            return value
        text = as_text(value)
        if not text.strip():
            return None
        if field_type == "flag":
            return read_flag(text)
        if field_type == "date":
            moment = self.date(text)
            # The last day of 9999, which stands for "never", may have no UTC form.
            with suppress(OverflowError):
                moment = moment.astimezone(UTC).replace(tzinfo=None)
            return moment.isoformat(" ")
        return value if type(value) in (int, float) else self.number(text)


def _in_utc(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def read_date(text: str) -> float:
    """Returns a date that stands alone, as a rule's bound does, in seconds since 1970."""
    return Notation().date(text).timestamp()
