"""The deadline that every stage of checking one answer shares."""

from bayes_sym.runtime.timeout import Deadline

ANSWER_DEADLINE = Deadline(lambda: "This takes too long to check; work out its integrals and sums, or shorten it.")
"""It is separate from a derivation's deadline, whose checks inside cached evaluations would store a timeout as None."""
