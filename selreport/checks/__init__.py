"""The checks, one to a file, and the verdict. They return facts, which templates word."""

from selreport.checks.grading import GRAVITY, NEVER, SIGNIFICANT, SUSPICIOUS, finding, grade, not_assessed
from selreport.checks.registry import EXPLANATION, FORM, NEITHER, PREDICTION, check
from selreport.record.draft import RAISED, Finding
from selreport.record.selection import Status
