"""What the report tells but does not judge."""
