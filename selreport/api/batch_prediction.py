"""Predictions from one file to another."""

import os
import sys
import warnings
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa

from selreport.api.table_writers import write_csv, write_parquet
from selreport.arrays import Floats
from selreport.audit.atomic import orderly_stop, real_path, streaming
from selreport.data import Table
from selreport.data.batches import open_batches
from selreport.data.tolerant import Expected
from selreport.errors import OutputError, RowsWarning
from selreport.formula.syntax import Node, parse_sides
from selreport.models.scoring import ScoredRows, Scorer
from selreport.numbers import counted
from selreport.record.results import Record
from selreport.validation.workers import numerics

_WRITERS = {".csv": write_csv, ".parquet": write_parquet, ".pq": write_parquet}


def predict_file(
    record: Record, data: Path, out: Path | None, interval: str | None, keep: Sequence[str], force: bool
) -> list[str]:
    """Writes a row for each row of `data`, to standard output if there is no `out`. Returns the remarks."""
    job = BatchPrediction(record, interval, keep)
    if out is None:
        try:
            with orderly_stop(), closing(job.tables(data)) as tables:
                write_csv(tables, sys.stdout.buffer)
        except BrokenPipeError:  # the reader has seen enough, and the command ends quietly
            raise
        except OSError as error:
            raise OutputError(f"Cannot write the predictions: {error.strerror}. Choose an --out.") from None
        return job.remarks()
    if (write := _WRITERS.get(out.suffix.lower())) is None:
        raise OutputError(f"Cannot tell the format of {out.name!r}. End it in .csv or .parquet.")
    target = real_path(out)

    def require_room() -> None:
        if not os.path.exists(target):  # noqa: PTH110
            return
        if not (target.is_file() and os.access(target, os.W_OK)):
            raise OutputError(f"Cannot write {out}: it is read-only or not a file. Choose another --out.")
        if not force:
            what = "is the file of new rows" if target == real_path(data) else "exists"
            raise OutputError(f"{out} {what}. Add --force to replace it, or choose another --out.")

    require_room()
    with streaming(target) as sink, closing(job.tables(data)) as tables:
        write(tables, sink)
        require_room()  # another run may have written it meanwhile
    return job.remarks()


class BatchPrediction:
    """The output for one file, and the counts for the closing remarks."""

    def __init__(self, record: Record, interval: str | None, keep: Sequence[str]) -> None:
        self.record, self.interval, self.keep = record, interval, keep
        self.scorer = Scorer(record)
        ends = ["predicted", "low", "high"] if interval else ["predicted"]
        self.numbers = [f"{end}_{level}" for end in ends for level in record.model.classes] or ends
        if interval == "prediction":  # its width depends on each row's weight or number of trials
            left, weights = parse_sides(record.model.formula)[0], self.scorer.options.weights
            counts = _names(left) if (left.kind, left.value) == ("call", "cbind") else ()
            for name in [weights] if weights else counts:
                self.scorer.expected.setdefault(name, Expected("numbers"))
        self._notes: dict[str, None] = {}
        self._warnings: dict[str, RowsWarning | None] = {}
        self._without_interval = 0

    def tables(self, data: Path) -> Generator[pa.Table, None, None]:
        scorer = self.scorer
        wanted = [*scorer.expected, *scorer.groupings, *self.keep]
        with open_batches(data, scorer.options, self.record.data.source, wanted) as batches:
            scorer.batches = batches
            with closing(batches()) as each:
                # One is held back, so that a short file that is refused puts nothing into a pipe.
                held = self._output(next(each))
                for batch in each:
                    yield held
                    held = self._output(batch)
            scorer.require_any()
            yield held

    def remarks(self) -> list[str]:
        """What was skipped, each warning once, and the counts."""
        scorer = self.scorer
        counts = (
            f"Predicted {scorer.rows - scorer.refused:,} of {counted(scorer.rows, 'row')}: "
            f"{scorer.refused:,} refused, {scorer.outside:,} outside the training range"
        )
        if self._without_interval:
            counts += f", {self._without_interval:,} without an interval"
        cautions = [*(str(one or words) for words, one in self._warnings.items()), *scorer.cautions()]
        return [*self._notes, *(f"Warning: {one}" for one in cautions), f"{counts}."]

    def _output(self, batch: Table) -> pa.Table:
        self._notes |= dict.fromkeys(note for note in batch.source.notes if note.startswith("Skipped"))
        kept = dict.fromkeys(batch.require(name, "--keep") for name in self.keep)
        scored = self._score(batch)
        values = scored.predicted.reshape(len(batch.rows), -1)
        self._without_interval += int((np.isnan(values).any(axis=1) & ~scored.refused).sum())
        results = {
            name: pa.array(column, mask=np.isnan(column))
            for name, column in zip(self.numbers, np.ascontiguousarray(values.T), strict=True)
        }
        results["reason"] = pa.array(scored.reasons, pa.string())
        results["outside_range"] = pa.array(scored.outside, pa.string())
        columns = {"row": pa.array(np.arange(len(values)) + (self.scorer.rows - len(values) + 1))}
        for name in kept:
            heading = name
            while heading in columns or heading in results or (heading != name and heading in kept):
                heading = f"input_{heading}"
            columns[heading] = batch.as_written(name)
        return pa.table(columns | results)

    def _score(self, batch: Table) -> ScoredRows:
        with numerics(), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            scored = self.scorer.score(
                batch, self._with_interval if self.interval else None, len(self.numbers)
            )
        self._gather((one.message for one in caught), self.scorer.rows - len(batch.rows) + 1)
        return scored

    def _with_interval(self, rows: Table) -> Floats:
        from selreport.api.intervals import predict_interval

        record, options = self.record, self.scorer.options
        return predict_interval(self.interval, record.model, record.intervals, rows, options).to_numpy()

    def _gather(self, messages: Iterable[Warning | str], first_row: int) -> None:
        for one in messages:
            if not isinstance(one, RowsWarning):
                self._warnings[str(one)] = None
            elif earlier := self._warnings.get(one.wording):
                earlier.count += one.count
            else:
                self._warnings[one.wording] = RowsWarning(one.wording, one.count, first_row + one.first)


def _names(node: Node) -> Iterator[str]:
    if node.kind in ("name", "quoted"):
        yield node.value
    for arg in node.args:
        yield from _names(arg)
