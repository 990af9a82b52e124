"""`python -m bayes_sym`."""

from bayes_sym.cli import main

main()
