"""One file for each family, named as the option `family` spells it."""
