"""Random effects, as lme4 writes them."""
