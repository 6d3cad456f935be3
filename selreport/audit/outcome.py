"""What `verify` returns."""

from dataclasses import dataclass, field

from selreport.errors import printable
from selreport.numbers import counted

MOST_LISTED = 20


@dataclass(frozen=True)
class Signature:
    """A signature that holds. The name is the certificate's own claim, unless `trusted_by` vouches for it."""

    document: str
    role: str | None  # None for a signature that does not show in the sign-off table
    name: str
    signed: str  # in UTC, by the signer's own clock
    expires: str  # when the certificate does
    certificate_sha256: str
    trusted_by: str | None  # the name on the trusted certificate that it leads to


@dataclass(frozen=True)
class Verification:
    """Only `differences` make it fail."""

    run_id: str
    record_sha256: str
    differences: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # other versions, and what could not be checked
    confirmed: list[str] = field(default_factory=list)
    not_rechecked: list[str] = field(default_factory=list)  # because the method changed; each has a note
    signatures: list[Signature] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.differences

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        kinds = {"ok": self.confirmed, "note": self.notes, "DIFFERS": self.differences}
        outcome = "verified" if self.ok else f"NOT verified: {counted(len(self.differences), 'difference')}"
        if self.ok and self.not_rechecked:
            outcome = "verified in part: nothing differs, but the notes name results that were not rechecked"
        lines = [f"{kind:<8}{sentence}" for kind, sentences in kinds.items() for sentence in sentences]
        return "\n".join(map(printable, [*lines, f"Run {self.run_id} is {outcome}."]))

    def skip(self, what: str) -> None:
        self.not_rechecked.append(what)
        self.notes.append(f"Not rechecked, because the method has changed: {what}.")

    def settle(self, differences: list[str], otherwise: str) -> None:
        """List the differences or, if there are none, confirm the sentence `otherwise`."""
        self.differences.extend(differences[:MOST_LISTED])
        if (more := len(differences) - MOST_LISTED) > 0:
            self.differences.append(f"There {'is' if more == 1 else 'are'} {more:,} more of that kind.")
        if not differences:
            self.confirmed.append(otherwise)
