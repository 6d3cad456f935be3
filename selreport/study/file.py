"""A study file: the data's path, the options and the candidates, in TOML."""

import keyword
import re
import tomllib
import unicodedata
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

from selreport.errors import StudyError, did_you_mean
from selreport.study.benchmarks import Scores
from selreport.study.candidates import Entrant, name_candidates
from selreport.study.options import Options
from selreport.study.reading import decode

MOST_BYTES = 5_000_000
MOST_NESTING = 20

_KEYS = ("data", "response", "models", *(key for key in Options.model_fields if key != "functions"))
_PATHS = ("data", "test_data", "templates")
_PATH_LINE = re.compile(rf'^([ \t]*(?:{"|".join(_PATHS)})[ \t]*=[ \t]*")([^"\n]*)', re.M)
_STRING_OR_COMMENT = re.compile(
    r'"""(?:\\.|[^\\])*?(?:"{3,5}|\\?\Z)|"(?:\\.|[^"\\\n])*"?' r"|'''.*?(?:'{3,5}|\Z)|'[^'\n]*'?|#[^\n]*",
    re.S,
)
_NO_SCHEDULER = (
    "The study file's 'scheduler' is ignored, because a cluster is sent the data and can run code here. "
    "To use one that you trust, give --scheduler."
)
_R_WORDS = {"TRUE", "FALSE", "NA", "NULL", "NaN", "Inf", "T", "F"}


@dataclass(frozen=True)
class StudyFile:
    data: Path
    models: dict[str, Entrant]
    options: dict[str, Any]  # only those that the file sets
    notes: list[str]  # for the user


def backticked(name: str) -> str:
    """A column's name as a formula must spell it."""
    plain = re.fullmatch(r"[A-Za-z]\w*", name, re.A) and not keyword.iskeyword(name) and name not in _R_WORDS
    return name if plain else "`" + re.sub(r"[`\\]", r"\\\g<0>", name) + "`"


def load_study(path: Path) -> StudyFile:
    try:
        return _study(_parse(_text(path)), path.parent)
    except StudyError as error:
        raise StudyError(f"{path.name}: {error}") from None


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            raw = file.read(MOST_BYTES + 1)
        if len(raw) > MOST_BYTES:
            raise StudyError(f"It is larger than the limit of {MOST_BYTES / 1e6:g} MB. Is it the study file?")
        text, _ = decode(raw)
    except OSError as error:
        raise StudyError(f"It cannot be opened ({error.strerror}). Check the path {str(path)!r}.") from None
    except ValueError as error:
        raise StudyError(f"It cannot be read as text ({error}). Save it as UTF-8.") from None
    return re.sub(r"\r\n?", "\n", unicodedata.normalize("NFC", text).replace("\xa0", " "))


def _parse(text: str) -> dict[str, Any]:
    text = _PATH_LINE.sub(_literal_backslashes, text)
    skeleton = re.sub(r"[^][{}.,=\n]", "", _STRING_OR_COMMENT.sub("", text))
    depths = accumulate(1 if bracket in "[{" else -1 for bracket in re.findall(r"[][{}]", skeleton))
    if "." * MOST_NESTING in skeleton or max(depths, default=0) > MOST_NESTING:
        raise StudyError(f"Its keys or brackets nest deeper than the limit of {MOST_NESTING}. Flatten them.")
    try:
        return tomllib.loads(text)
    except ValueError as error:
        number = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(number[1]) - 1] if number else text.rstrip().rpartition("\n")[2]
        raise StudyError(f"{error}: {line.strip()[:80]!r}. {_syntax_advice(line, str(error))}") from None


def _literal_backslashes(line: re.Match[str]) -> str:
    r"""In "C:\temp\new.csv" nobody means a tab and a line break."""
    escaped = "\\" not in re.sub(r"\\(\\|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})", "", line[2])
    return line[0] if escaped else line[1] + line[2].replace("\\", "/")


def _syntax_advice(line: str, error: str) -> str:
    if re.search("[“”„‘’]", line):
        return 'Replace the curly quotes with straight ones (").'
    if line.startswith("```"):
        return "Remove the lines of backticks around the text."
    if "overwrite" in error or "twice" in error:
        return "Give each key and each [table] once."
    if re.search(r"=\s*(True|False|TRUE|FALSE)\b", line):
        return "Write true and false in lower case."
    if "\\" in line:
        return "Double each backslash, or put the text in 'single quotes'."
    return 'Write key = "text", with quotes around text and around a key that has spaces.'


def _study(values: dict[str, Any], folder: Path) -> StudyFile:
    if "functions" in values:
        raise StudyError(
            "A study file cannot set 'functions', because it never runs code. Use Python for that."
        )
    for key in values:
        if key not in _KEYS:
            hint = did_you_mean(key, _KEYS) or f" The keys are {', '.join(_KEYS)}."
            if isinstance(values[key], str) and "~" in values[key]:
                hint = " Formulas go below a line that says [models]."
            raise StudyError(f"There is no key {key!r}.{hint}")
    if isinstance(values.get("models"), dict):
        _refuse_misplaced(values["models"])
    if "data" not in values:
        raise StudyError('It names no data. Begin it with a line such as data = "trial.csv".')
    options: dict[str, Any] = {
        key: _resolve(key, value, folder) if key in _PATHS else value for key, value in values.items()
    }
    data, response, models = options.pop("data"), options.pop("response", ""), options.pop("models", None)
    # A cluster is sent the table and its reply is run, so only the caller may name one.
    notes = [_NO_SCHEDULER] if options.pop("scheduler", None) else []
    checked = Options(**options)
    options = {key: getattr(checked, key) for key in options}
    if not models:
        raise StudyError('It has no candidates. Add a line [models] and below it, say, lean = "y ~ x".')
    if not isinstance(response, str):
        raise StudyError(f"'response' cannot be {response!r:.60}. Give a column's name, in quotes.")
    named = name_candidates(models)
    candidates = {name: _with_response(name, named[name], response) for name in named}
    return StudyFile(data, candidates, options, notes)


def _refuse_misplaced(models: dict[str, Any]) -> None:
    """In TOML every line below [models] belongs to it, which surprises those who add an option at the end."""
    for name, entry in models.items():
        own = isinstance(entry, dict) and ("formula" in entry or "column" in entry)
        keys = [key for key in entry if key not in ("family", "link")] if own else [name]
        is_formula = isinstance(entry, str) and "~" in entry
        if not is_formula and (key := next((key for key in keys if key in _KEYS), None)):
            raise StudyError(
                f"{key!r} is a setting of the whole study, but it stands below [models], so it is read as "
                "part of a candidate. Move it above the first line in square brackets."
            )
        inner = [key for key in entry if "~" in str(entry[key])] if isinstance(entry, dict) else []
        if inner and not own and not did_you_mean(inner[0], ["formula"]):
            raise StudyError(f"Candidate {name!r} has no 'formula'. If its name has a dot, put it in quotes.")


def _resolve(key: str, value: Any, folder: Path) -> Path:
    if not isinstance(value, str) or not value.strip():
        raise StudyError(f"{key!r} cannot be {value!r:.60}. Give a path, in quotes.")
    if "://" in value:
        raise StudyError(f"{key!r} is an address, and nothing is fetched. Download it and give its path.")
    path = Path(value.strip().replace("\\", "/"))
    return folder / (path.expanduser() if path.parts[:1] == ("~",) else path)


def _with_response(name: str, candidate: Entrant, response: str) -> Entrant:
    if isinstance(candidate, Scores) or not (formula := candidate.formula.strip()).startswith("~"):
        return candidate
    if not response.strip():
        raise StudyError(
            f"Candidate {name!r} has no response. Name the column to be modelled near the top of the file, "
            'as in response = "y".'
        )
    spelled = response if re.fullmatch(r"`.+`|Surv\(.+\)", response) else backticked(response.strip())
    return candidate.model_copy(update={"formula": f"{spelled} {formula}"})
