"""Sizes past which a formula is refused. docs/formulas.md lists them."""

CHARACTERS = 2_000_000
TOKENS = 250_000  # names, numbers and operators
NESTING = 64
INPUTS = 100  # of one function call
CONSTANTS = 10_000  # in one range or seq()

ORDER = 10  # factors in one interaction
INTERACTIONS = 50_000  # two-way; each further factor doubles a term's margins, and so its count
EXPANSION_STEPS = 1_500_000

DEGREE = 30  # of a polynomial or spline
BASIS = 1_000  # columns from one polynomial or spline
LEVELS = 5_000
COLUMNS = 500_000
CELLS = 500_000_000  # rows times columns: 4 GB
