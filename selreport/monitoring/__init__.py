"""A recorded model on new rows: reading them, measuring it, and judging whether it holds."""
