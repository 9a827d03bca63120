"""Serves a Python expression as a persistent worker: formula_worker.py EXPRESSION VARIABLE..."""

import math
import sys

expression, *names = sys.argv[1:]
function = eval(f"lambda {', '.join(names)}: {expression}", dict(vars(math)))
for line in sys.stdin:
    print(function(*map(float, line.split())), flush=True)
