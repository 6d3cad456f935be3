"""The results record."""
