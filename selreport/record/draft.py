"""Results before the templates have worded them."""

from dataclasses import dataclass
from typing import Any

from selreport.record.results import Results
from selreport.record.selection import Status
from selreport.study.options import CheckCode

RAISED = ("caution", "fail")


@dataclass(frozen=True)
class Finding:
    """What a check returns. Its template sees the facts as variables."""

    status: Status
    facts: dict[str, Any]
    p: float | None = None  # already multiplied by the number of tests inside the check
    effect: float | None = None
    reason: str | None = None  # why it was not assessed, unless the data were too few to tell
    needed: bool = False  # it should have been assessed, and could not be

    @property
    def is_open(self) -> bool:
        """Whether it calls for a remedy."""
        return self.status in RAISED or self.needed


@dataclass(frozen=True)
class Draft:
    results: Results  # without the sentences of its checks, of an automatic override and of these shortcuts
    findings: dict[CheckCode, Finding]
    shortcuts: dict[str, dict[str, int]]
