"""Who ran the study, when, with what, on which data, and what had been run before."""

from datetime import datetime
from typing import Annotated

from pydantic import AfterValidator, Field

from selreport.record.base import Part

Digest = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]  # SHA-256


def _moment(text: str) -> str:
    datetime.fromisoformat(text)
    return text


Moment = Annotated[str, AfterValidator(_moment)]  # ISO 8601, UTC


class History(Part):
    """What was known of earlier runs: those in the log, and this process's scorings of the same test set."""

    log: str | None  # the log's file name, if one was kept
    entry: int = Field(ge=1)  # this run's place in it; 1 without a log
    previous: Digest | None  # of the entry before it, and through the chain of all before that
    runs: int  # on the same data: the same file, or the same values of the response
    other_studies: int  # distinct run ids among them, apart from this one
    other_candidates: list[str]  # formulas tried in them and absent from this study; the first 20
    other_candidate_count: int
    test_scorings: int  # runs that scored this test set; 0 if there is none
    test_other_studies: int  # distinct run ids among those, apart from this one; 0 means plain reruns


class Locations(Part):
    """Where the inputs were, relative to the saved record. Never hashed, and never in a document."""

    data: str | None = None
    test_data: str | None = None
    templates: str | None = None
    history: str | None = None


class Provenance(Part):
    """The hashes of the files' bytes are in `data.source` and `data.test_source`; the seed is an option."""

    created: Moment
    clock_fixed: bool  # `created` came from SOURCE_DATE_EPOCH, so it need not be when the study ran
    user: str | None  # the login name; who signs is the option `author`
    platform: str  # "Linux x86_64"
    versions: dict[str, str]  # selreport, Python, then the libraries that compute and that draw
    method: int = Field(ge=1)  # the revision of the statistical method; see audit/revisions.py
    table_sha256: Digest  # of the analysed values, whatever the file's format, with rows sealed by test_size
    column_digests: dict[str, str]  # a short hash of each analysed column, to say which one changed
    frame_sha256: Digest | None  # of every column of a table in memory, which has no file to hash
    first_row: int | None  # the first row's label, where labels count up by one
    test_sha256: Digest | None  # of the sealed test set's values, however it was drawn
    folds_sha256: Digest  # of each row's fold in each repeat
    templates_sha256: Digest  # of the built-in templates and any that override them
    built_in_templates_sha256: Digest
    own_templates: bool  # a `templates` folder was given; `verify` needs it again
    own_templates_sha256: Digest | None  # of that folder alone; records of 0.1.0 lack it
    functions: list[str]  # names of the caller's own functions; `verify` needs them again
    history: History | None  # None when there is no log, and this process had not scored the test set
    record_sha256: Digest  # of the whole record but this field and `locations`: the value to keep elsewhere
    locations: Locations = Field(default_factory=Locations)
