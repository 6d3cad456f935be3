"""Selection: the criteria, the evidence matrix, the rule and the expected error."""
