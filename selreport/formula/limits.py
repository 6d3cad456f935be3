"""Sizes past which a formula is refused. docs/formulas.md lists them."""

CHARACTERS = 2_000_000
TOKENS = 250_000  # names, numbers and operators
NESTING = 64
INPUTS = 100  # of one function call
CONSTANTS = 100_000  # in all lists together, with ranges such as 1:10 written out

ORDER = 8  # factors in one interaction
INTERACTIONS = 50_000  # two-way; each further factor doubles a term's margins, and so its count
EXPANSION_STEPS = 1_500_000

DEGREE = 30  # of a polynomial or spline
SPLINE_DF = 200
BASIS = 1_000  # columns from one poly() or te()
LEVELS = 5_000
COLUMNS = 500_000
CELLS = 500_000_000  # rows times columns: 4 GB
