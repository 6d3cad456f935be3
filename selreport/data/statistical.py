"""Stata, SAS and SPSS files, whose numbers can stand for labels or dates."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from selreport.data import numbers
from selreport.data.frames import frame_grid
from selreport.data.grid import Grid, check_size, quoted, stated_note
from selreport.data.words import loose_name
from selreport.study.reading import ReadingOptions

_READSTAT = {".zsav": "read_sav", ".xpt": "read_xport"}

# By program: the day from which it counts, and the unit that each display format implies. The first match
# decides. pyreadstat knows few of these formats, and returns the others' dates as plain counts.
_CALENDARS = {
    "Stata": (
        "1960-01-01",
        {
            "%-?tc[Hh]{2}[^DdJjNnYy]*": "time",
            "%-?t[cC].*": "millisecond",
            "%-?t?d.*": "day",
            "%-?tw.*": "week",
            "%-?tm.*": "month",
            "%-?tq.*": "quarter",
            "%-?th.*": "half",
        },
    ),
    "SAS": (
        "1960-01-01",
        {
            "TIME|TIMEAMPM|TOD|HHMM|(E|B|IS)8601TM": "time",
            "DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|(E|B|IS)8601D[NTZ]": "second",
            "NLDATM.*|EURDFDT": "second",
            "(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|(WEEK|WORD)DAT[EX]|(E|B|IS)8601DA|NLDATE.*"
            "|DATE|DAY|DOWNAME|JULDAY|JULIAN|MONNAME|MONTH|MONYY|QTRR?|WEEKDAY|WEEK[UVW]|YEAR|YYMON"
            "|YYWEEK[UVW]|EURDF(DD|DE|DN|DWN|MN|MY|WDX|WKX)|MINGUO|NENGO": "day",
        },
    ),
    "SPSS": ("1582-10-14", {"D?TIME": "time", "[AEJS]?DATE|DATETIME|YMDHMS|MOYR|QYR|WKYR": "second"}),
}
_MICROSECONDS = {"millisecond": 1e3, "second": 1e6, "day": 86_400e6}
_MONTHS = {"month": 1, "quarter": 3, "half": 6}


def read_statistical(path: Path, format: str, reading: ReadingOptions) -> Grid:
    import pyreadstat

    suffix = path.suffix.lower()
    read = getattr(pyreadstat, _READSTAT.get(suffix, f"read_{suffix[1:]}"))
    options = {"encoding": reading.encoding} if reading.encoding else {}
    _, about = read(path, metadataonly=True, **options)
    check_size(about.number_rows or 0, about.number_columns)
    frame, about = read(path, disable_datetime_conversion=True, **options)
    frame = frame.replace("", None)  # these programs have no other missing text

    program, notes, as_numbers = format.split()[0], [], set(map(loose_name, reading.numbers))
    coded = set()
    stated = [*reading.missing, *numbers.among_words(reading.missing, reading.decimal or ".")]
    for name, display in about.original_variable_types.items():
        labels = about.variable_value_labels.get(name, {})
        unit = None if about.readstat_variable_types[name] == "string" else _unit(program, display or "")
        if not (labels or unit):
            continue
        # The codes are about to be hidden, so `missing` must see them first.
        gaps = frame[name].isin([*stated, *(code for code in labels if labels[code] in reading.missing)])
        if gaps.any():
            frame[name] = frame[name].mask(gaps)
            notes.append(stated_note(name, int(gaps.sum())))
        if loose_name(name) in as_numbers:
            continue
        if unit:
            frame[name] = _dates(frame[name].astype(float), program, unit)
            continue
        codes = frame[name].dropna().drop_duplicates().sort_values().tolist()
        labelled = [code for code in codes if code in labels]
        if len(labelled) == len(codes):
            frame[name] = _categories(frame[name], codes, labels)
            if about.readstat_variable_types[name] != "string":
                coded.add(name)
        elif labelled:
            notes.append(
                f"Column {name!r} was read by its codes, because only some have a label, "
                f"such as {labelled[-1]} for {quoted(labels[labelled[-1]])}."
            )
    return replace(
        frame_grid(frame, format, pd.RangeIndex(1, len(frame) + 1)), notes=notes, labelled=frozenset(coded)
    )


def _categories(column: pd.Series, codes: list[Any], labels: dict[Any, str]) -> pd.Categorical:
    levels = [labels[code] for code in codes]
    if len(set(levels)) < len(levels):
        levels = [f"{labels[code]} ({str(code).removesuffix('.0')})" for code in codes]
    return pd.Categorical.from_codes(pd.Index(codes).get_indexer(column), levels)


def _unit(program: str, display: str) -> str | None:
    name = display if program == "Stata" else display.upper().rstrip("0123456789.")  # without its width
    return next(
        (unit for formats, unit in _CALENDARS[program][1].items() if re.fullmatch(formats, name)), None
    )


def _dates(counts: pd.Series, program: str, unit: str) -> pd.Series:
    """A period becomes its first day."""
    if unit == "time":
        return _dates(counts, program, "millisecond" if program == "Stata" else "second").dt.time
    if unit == "week":  # Stata's years have 52, and the last is longer
        months, rest = counts // 52 * 12, counts % 52 * 7 * _MICROSECONDS["day"]
    else:
        months, rest = np.floor(counts) * _MONTHS.get(unit, 0), counts * _MICROSECONDS.get(unit, 0)
    if (months.abs() > 1e5).any() or (rest.abs() > 3e17).any():  # no calendar goes that far
        return counts
    origin = np.datetime64(_CALENDARS[program][0])
    start = origin if unit in _MICROSECONDS else origin.astype("M8[M]") + months.to_numpy().astype("m8[M]")
    return pd.Series(start + rest.round().to_numpy().astype("m8[us]"))
