"""Serves one problem of the `ioh` package as a persistent worker."""

import sys

import ioh

suite, *numbers = sys.argv[1:]
problem = ioh.get_problem(*map(int, numbers), getattr(ioh.ProblemClass, suite))
for line in sys.stdin:
    sys.stdout.write(f"{problem([float(word) for word in line.split()])!r}\n")
    sys.stdout.flush()
