"""A formula with one log, curve or interaction more at each step."""
