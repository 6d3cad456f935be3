"""The checks, one to a file, and the verdict. They return facts, which templates word."""
