"""The cross-examination: one check to a file, each ending in a sentence that carries its number."""
