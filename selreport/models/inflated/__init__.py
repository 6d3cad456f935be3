"""Zero-inflated counts."""
