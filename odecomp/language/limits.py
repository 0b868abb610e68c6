"""The stated limits on a model. Each is far above real use, and keeps a refusal quick."""

MAX_CHARACTERS = 200_000
#: Levels of brackets, calls and powers, also once definitions are substituted.
MAX_NESTING = 60
MAX_STATES = 500
#: Names, numbers and operations in all expressions together, once definitions are substituted.
MAX_SIZE = 500_000
#: Factors in one product. Its derivatives grow with the square of this.
MAX_FACTORS = 100
#: The basis of an unknown function.
MAX_SMOOTH_KNOTS = 300
MAX_SMOOTH_ORDER = 8
