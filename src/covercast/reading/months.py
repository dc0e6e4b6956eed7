"""The names of months in many languages, as the English ones that date patterns know."""

import re
import unicodedata
from functools import cache

from babel.dates import get_month_names

# In order of precedence, where a word means different months.
_LANGUAGES = ("en", "de", "de_AT", "fr", "es", "it", "nl", "pt", "sv", "da", "nb", "pl", "tr", "ru")
_ENGLISH = tuple(get_month_names("abbreviated", locale="en").values())
_WORD = re.compile(r"[^\W\d_]{3,}")
_FILLER = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\b|(?<=\d)(st|nd|rd|th|er)\b|\b(of|de)\b", re.IGNORECASE)


def with_english_months(text: str) -> str:
    """With each month as `Jan` to `Dec`, and without weekdays and the endings of ordinals."""
    return _WORD.sub(lambda word: _months().get(_folded(word[0]), word[0]), _FILLER.sub("", text))


def _folded(word: str) -> str:
    return "".join(filter(str.isalpha, unicodedata.normalize("NFD", word.casefold())))


@cache
def _months() -> dict[str, str]:
    """By every start of a name that one month of its language has alone. `Mrz` is Excel's own."""
    found = {"mrz": "Mar"}
    for language in _LANGUAGES:
        starts: dict[str, set[int]] = {}
        for width, context in (("wide", "format"), ("wide", "stand-alone"), ("abbreviated", "format")):
            for number, name in get_month_names(width, context, language).items():  # type: ignore[arg-type]
                for length in range(3, len(name) + 1):
                    starts.setdefault(_folded(name)[:length], set()).add(number)
        found = {start: _ENGLISH[min(numbers) - 1] for start, numbers in starts.items() if len(numbers) == 1} | found
    return found
