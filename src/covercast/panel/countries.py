"""A country's holidays, under names that are the same each year and on every machine."""

import re
from datetime import date
from functools import cache
from typing import Any

from covercast.errors import InputError

IN_LIEU = "Day off in lieu"
"""The one name for all days off that stand in for a holiday, or for a weekend that was worked."""

_FORM = 'Give an ISO 3166 code such as "US", or with a subdivision "DE-BW".'


def checked_country(country: Any) -> str:
    """The code as the holidays package spells it."""
    import holidays

    code, dash, part = map(str.strip, country.upper().partition("-")) if isinstance(country, str) else ("", "", "")
    if code not in holidays.list_supported_countries():
        raise InputError(f"No holidays are known for the country {country!r}. {_FORM}")
    calendar = holidays.country_holidays(code)
    if not dash:
        return calendar.country
    parts = {name: name for name in calendar.subdivisions} | calendar.subdivisions_aliases
    if found := [known for name, known in parts.items() if name.upper() == part]:
        return f"{calendar.country}-{found[0]}"
    others = f", or with one of {', '.join(calendar.subdivisions)}" if calendar.subdivisions else ""
    raise InputError(f'The country {country!r} has an unknown subdivision. Give "{calendar.country}" alone{others}.')


@cache
def holidays_in(country: str, year: int) -> frozenset[tuple[str, date]]:
    """The name and day of each public or unofficial holiday, and of each day off in lieu."""
    true = _listed(country, year, ("public", "unofficial"), observed=False)
    return true | {(IN_LIEU, day) for _, day in _listed(country, year, ("public",), observed=True) - true}


def _listed(country: str, year: int, categories: tuple[str, ...], observed: bool) -> frozenset[tuple[str, date]]:
    import holidays

    code, _, part = country.partition("-")
    offered = holidays.country_holidays(code).supported_categories
    # With no language named, the package follows the machine's locale.
    calendar = holidays.country_holidays(
        code,
        subdiv=part or None,
        years=year,
        observed=observed,
        language="en_US",
        categories=[name for name in categories if name in offered],
    )
    estimated, substituted = (_pattern(calendar, label) for label in ("estimated_label", "substituted_label"))

    def lasting(name: str) -> str:
        bare = estimated.fullmatch(name)
        return IN_LIEU if substituted.fullmatch(name) else bare[1] if bare else name

    return frozenset((lasting(name), day) for day in calendar for name in calendar.get_list(day))


def _pattern(calendar: Any, label: str) -> re.Pattern[str]:
    """What matches a label such as "%s (estimated)"; nothing, if the country has no such label."""
    text = getattr(calendar, label, None)
    return re.compile(re.escape(calendar.tr(text)).replace("%s", "(.+)") if text else "(?!)")
