"""What each step of an event costs at worst. `make bench-limits` checks these against the clock."""

from typing import NamedTuple


class Price(NamedTuple):
    """The cost of one unit: its time in about nanoseconds, and the bytes that it holds."""

    work: float
    memory: float


# A record is held as it came, as strings of up to four bytes a letter, and perhaps as an answer.
# Its own limits bound the time that it takes to decode.
RECORD_BYTE = Price(0, 6)
RECORD_VALUE = Price(0, 40)
RECORD_CONTAINER = Price(0, 160)
VECTOR_BYTE = Price(1, 1)

# One item's entry in a field that something reads.
CELL = Price(400, 24)
# A dotted path may lead through every value of the record.
VALUE_ON_A_PATH = Price(200, 0)
# A key that a ban's field might be another spelling of.
KEY = Price(2_000, 300)
# A category or an attribute's value, on its way into a bitset.
SET_VALUE = Price(60, 64)
# Each distinct one, if their spellings must be folded. Each of their bytes costs too.
FOLDED_VALUE = Price(2_000, 240)
FOLDED_BYTE = Price(100, 12)
# A value that is read as a number by way of its text. It is parsed if that is not plain.
VALUE_AS_TEXT = Price(600, 120)
PARSED_VALUE = Price(20_000, 160)
STORED_VALUE = Price(20, 32)
STORED_JSON_BYTE = Price(20, 24)

# One rule against one row, and one of its tests against one value.
RULE_ON_A_ROW = Price(60, 24)
TESTED_VALUE = Price(20, 0)
# A rule that decides slots has a count for each value or combination of values.
RULE_ON_A_GROUP = Price(2, 4)
COMBINATION = Price(300, 80)

# An entry of `passed_over`. The ids that it names cost too.
EXPLAINED_ROW = Price(2_000, 600)
EXPLAINED_ID_LETTER = Price(10, 18)
