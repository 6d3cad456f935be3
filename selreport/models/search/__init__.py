"""Best-subset, forward and backward searches over a formula's terms."""
