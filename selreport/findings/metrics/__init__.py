"""The measures of the reader's trade, with intervals: out of fold, on the test set and by segment."""
