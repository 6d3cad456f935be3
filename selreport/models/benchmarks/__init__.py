"""What fits a benchmark. It only predicts, so it is no `Learner`. Its library is imported on first use."""
