"""Compiled templates are kept, and loaded only if they are current, whole and private."""

import os

import jinja2
import pytest
from jinja2.sandbox import SecurityError

from selreport.report import environment
from selreport.report.template_cache import TemplateCache


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def run(source="{{ 1 + 1 }}", settings=b""):
    """As a new process would: the text, and whether the template had to be compiled."""
    compiled = []

    class Watched(jinja2.Environment):
        def compile(self, *arguments):
            compiled.append(True)
            return super().compile(*arguments)

    one = Watched(loader=jinja2.DictLoader({"a/b.html": source}), bytecode_cache=TemplateCache(settings, ()))
    return one.get_template("a/b.html").render(), bool(compiled)


def test_any_change_compiles_again(monkeypatch):
    assert [run(), run()] == [("2", True), ("2", False)]
    assert run("{{ 3 }}") == ("3", True)
    assert run("{{ 3 }}", b"other filters") == ("3", True)
    monkeypatch.setattr(jinja2, "__version__", "99")
    assert run("{{ 3 }}", b"other filters") == ("3", True)


def test_a_damaged_file_is_replaced(tmp_path):
    run()
    (file,) = tmp_path.glob("*/*")
    for damaged in (b"", file.read_bytes()[:-9], file.read_bytes().replace(b"2", b"5")):
        file.write_bytes(damaged)
        assert [run(), run()] == [("2", True), ("2", False)]


@pytest.mark.parametrize("fault", ["open to others", "another's", "a link", "unwritable"])
def test_only_a_private_folder_is_used(fault, tmp_path, monkeypatch):
    run()
    (folder,) = tmp_path.iterdir()
    if fault == "open to others":
        folder.chmod(0o770)
    elif fault == "another's":
        monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    elif fault == "a link":
        folder.symlink_to(folder.rename(tmp_path / "elsewhere"))
    else:
        monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)
    assert [run(), run()] == [("2", True)] * 2


def test_own_templates_are_not_kept_and_stay_in_the_sandbox(tmp_path):
    name = "sections/signoff.html"
    environment._environment.__wrapped__(()).get_template(name)
    kept = {file: file.read_bytes() for file in tmp_path.glob("*/*")}
    own = environment._environment.__wrapped__(((name, b"{{ [].append(1) }}"),)).get_template(name)
    with pytest.raises(SecurityError):
        own.render()
    assert len(kept) == 1
    assert kept == {file: file.read_bytes() for file in tmp_path.glob("*/*")}
