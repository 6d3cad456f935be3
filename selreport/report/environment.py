"""Finds the templates, the user's before the built-in ones, and runs them in Jinja's sandbox."""

import base64
import hashlib
import re
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment

from selreport import numbers
from selreport.errors import OutputError, did_you_mean, listing
from selreport.report.template_cache import TemplateCache

# Inside the package once installed, and beside it in a checkout.
BUILT_IN = next(filter(Path.is_dir, (folder / "templates" for folder in Path(__file__).parents[1:3])))
_PHRASES = "wording/phrases.html"
LOGOS = {
    "logo.svg": ("image/svg+xml", b"<svg"),
    "logo.png": ("image/png", b"\x89PNG"),
    "logo.jpg": ("image/jpeg", b"\xff\xd8\xff"),
}
MOST_BYTES = 5_000_000

_FOLDERS = ("sections", "exposure", "monitoring", "wording", "wording/checks")
_PATTERNS = ("*.html", "*.css", "*.js", *(f"{folder}/*.html" for folder in _FOLDERS), *LOGOS)
_CONTROLS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def templates_digest(folder: Path | None) -> str:
    """The SHA-256 of the built-in templates and of those that override them."""
    return _digest(
        {f"builtin/{name}": content for name, content in _read(BUILT_IN).items()} | _overrides(folder)
    )


def own_templates_digest(folder: Path | None) -> str | None:
    """Of the folder alone, so that it is still known once the built-in templates have changed."""
    return _digest(_overrides(folder)) if folder else None


def _digest(files: dict[str, bytes]) -> str:
    parts = (f"{name}\0{len(content)}\0".encode() + content for name, content in files.items())
    return hashlib.sha256(b"".join(parts)).hexdigest()


def logo_address(folder: Path | None) -> str | None:
    """The folder's logo as a data URL."""
    files = _overrides(folder)
    name = next((name for name in LOGOS if name in files), None)
    if name is None:
        return None
    media_type, signature = LOGOS[name]
    if signature not in files[name]:  # the PDF would leave it out in silence
        raise OutputError(f"{name!r} in {str(folder)!r} is not a picture of that kind. Save it again as one.")
    return data_address(media_type, files[name])


def data_address(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def render_template(name: str, folder: Path | None, context: dict[str, Any], ending: str = "") -> str:
    return render_templates([(name, {})], folder, context, ending)[0]


def render_templates(
    names: Iterable[tuple[str, dict[str, Any]]],
    folder: Path | None,
    context: dict[str, Any],
    ending: str = "",
) -> list[str]:
    """Each with the context, its own variables and the shared phrases as `say`. All must be plain values.

    Of the folder, only the files whose names have that `ending` are used.
    """
    overrides = {name: text for name, text in _overrides(folder).items() if name.endswith(ending)}
    with _blaming(folder, overrides):
        environment = _environment(tuple(item for item in overrides.items() if item[0] not in LOGOS))
        say = environment.get_template(_PHRASES).make_module(context)
        if _PHRASES in overrides:
            _complete(say, environment.get_template(f"builtin/{_PHRASES}").make_module(context))
        texts = [environment.get_template(name).render(context | own, say=say) for name, own in names]
    # No document format can hold a control character, and a column name may.
    return [_CONTROLS.sub("\ufffd", re.sub(r"\n\s+", "\n", text)) for text in texts]


def _complete(own: object, built_in: object) -> None:
    """A house file need hold only the phrases that it changes."""
    for name, phrase in vars(built_in).items():
        if isinstance(kept := vars(own).setdefault(name, phrase), dict):
            kept |= phrase | kept


def _read(folder: Path) -> dict[str, bytes]:
    files = {}
    for path in sorted({path for pattern in _PATTERNS for path in folder.glob(pattern)}, key=Path.as_posix):
        name = path.relative_to(folder).as_posix()
        if folder != BUILT_IN and not path.resolve().is_relative_to(folder.resolve()):
            raise OutputError(f"{name!r} is a link that leads out of {str(folder)!r}. Copy the file in.")
        if path.stat().st_size > MOST_BYTES:
            raise OutputError(f"{str(path)!r} is over the limit of {MOST_BYTES:,} bytes. Use a smaller file.")
        content = path.read_bytes()
        # git and editors change line endings, which mean nothing here.
        files[name] = content if path.suffix in (".png", ".jpg") else re.sub(rb"\r\n?", b"\n", content)
    return files


def _overrides(folder: Path | None) -> dict[str, bytes]:
    if folder is None:
        return {}
    if not folder.is_dir():
        raise OutputError(f"There is no templates folder {str(folder)!r}. Correct 'templates', or drop it.")
    try:
        files = _read(folder)
    except OSError as error:
        raise OutputError(f"The templates folder {str(folder)!r} cannot be read: {error}.") from None
    known = [*(name for name in _read(BUILT_IN) if not name.startswith("monitoring/")), *LOGOS]
    for name in files:
        # A misspelt override would otherwise be ignored in silence.
        if name not in known and not Path(name).name.startswith("_"):
            raise OutputError(
                f"{name!r} in the templates folder {str(folder)!r} overrides nothing."
                f"{did_you_mean(name, known)} Start the name of a file of your own with an underscore."
            )
    return files


@lru_cache(maxsize=4)
def _environment(overrides: tuple[tuple[str, bytes], ...]) -> jinja2.Environment:
    own, built_in = dict(overrides), _read(BUILT_IN)

    def load(name: str) -> tuple[str, str, None] | None:
        source = own.get(name, built_in.get(name.removeprefix("builtin/")))
        if source is None:
            return None
        text = source.decode("utf-8-sig")
        # To Jinja, plain CSS such as `@media print{#summary` would open a comment.
        return ("{% raw %}" + text + "{% endraw %}" if name == "custom.css" else text), name, None

    environment = ImmutableSandboxedEnvironment(
        loader=jinja2.FunctionLoader(load),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        optimized=False,  # folding constants costs more than it saves in a template that runs once
        bytecode_cache=TemplateCache(Path(__file__).read_bytes(), own),
    )
    environment.filters.update(
        fixed=numbers.fixed,
        sig=numbers.sig,
        short=numbers.short,
        in_unit=numbers.in_unit,
        percent=numbers.percent,
        p_value=numbers.p_value,
        counted=numbers.counted,
        listing=listing,
        quoted="“{}”".format,
        terms=jinja2.pass_context(lambda context, names: list(map(context["term"], names))),
        left_side=lambda formula: formula.partition("~")[0].strip(),
    )
    return environment


@contextmanager
def _blaming(folder: Path | None, overrides: dict[str, bytes]) -> Iterator[None]:
    """Turn whatever a user's template raises into one refusal that names the file and line."""
    try:
        yield
    except Exception as error:
        if not overrides:
            raise
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in overrides]
        place = f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else listing(list(overrides))
        cause = (
            f"there is no template {error.name!r}" if isinstance(error, jinja2.TemplateNotFound) else error
        )
        raise OutputError(
            f"The templates folder {str(folder)!r} has a mistake in {place}: {str(cause).rstrip('.')}. "
            "Correct the file, or remove it to use the built-in one."
        ) from None
