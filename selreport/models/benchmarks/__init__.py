"""What fits a benchmark. It only predicts, so it is no `Learner`. scikit-learn is imported on first use."""
