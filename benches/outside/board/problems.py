"""The scoreboard's problems: a kind, a name, the number of seeds, and the trial.

The numbers of seeds make the whole list take about five minutes on two cores.
"""

from study import OPTIMA

from board.black_boxes import niching, targets
from board.fits import fit
from board.formulas import boxed, builtin, bundled, rotated, tied, to_target, twins
from board.loose import Textbook, loose
from board.trial import Problem

RASTRIGIN = "sum(j=1..n, z(j)^2 + 10 - 10*cos(2*pi*z(j)))"
ACKLEY = "20 - 20*exp(-0.2*sqrt(sum(j=1..n, z(j)^2)/n)) + exp(1) - exp(sum(j=1..n, cos(2*pi*z(j)))/n)"
ROSENBROCK = "sum(j=1..n-1, 100*((z(j) + 1)^2 - z(j+1) - 1)^2 + z(j)^2)"
KINKED = "abs(x[1]^2 + x[2] - 11) + abs(x[1] + x[2]^2 - 7)"
# Three values of x[1], and for each of them three of x[2].
CUBICS = "(4*x[1]^3 - 3*x[1] - 0.3)^2 + (x[2]^3 - x[2] - 0.1*x[1])^2"
# Plant i costs 10 + i to open, and makes up to 3 at i each. Opening the first seven costs 175 in all.
PLANTS = {
    "objective": {"formula": "sum(i=1..30, (10 + i)*open[i] + i*flow[i])"},
    "variables": [
        {"name": "open", "count": 30, "min": 0, "max": 1, "step": 1},
        {"name": "flow", "count": 30, "min": 0, "max": 10_000},
    ],
    "constraints": [*(f"flow[{i}] <= 3*open[{i}]" for i in range(1, 31)), "sum(i=1..30, flow[i]) == 20"],
}
# A target lies this far from the optimum: as a share of it for a design, and otherwise as it is.
NEAR = 1e-6

TEXTBOOK = [
    Textbook(
        "Himmelblau",
        "({0}**2 + {1} - 11)**2 + ({0} + {1}**2 - 7)**2",
        6,
        [(3, 2), (-2.805118, 3.131312), (-3.779310, -3.283186), (3.584428, -1.848126)],
    ),
    Textbook(
        "Beale",
        "(1.5 - {0} + {0}*{1})**2 + (2.25 - {0} + {0}*{1}**2)**2 + (2.625 - {0} + {0}*{1}**3)**2",
        4.5,
        [(3, 0.5)],
    ),
    Textbook("Rosenbrock", "100*({1} - {0}**2)**2 + (1 - {0})**2", 2, [(1, 1)]),
    Textbook(
        "six-hump camel",
        "(4 - 2.1*{0}**2 + {0}**4/3)*{0}**2 + {0}*{1} + (4*{1}**2 - 4)*{1}**2",
        2,
        [(0.089842, -0.712656), (-0.089842, 0.712656)],
    ),
    Textbook(
        "Goldstein-Price",
        "(1 + ({0} + {1} + 1)**2 * (19 - 14*{0} + 3*{0}**2 - 14*{1} + 6*{0}*{1} + 3*{1}**2))"
        " * (30 + (2*{0} - 3*{1})**2 * (18 - 32*{0} + 12*{0}**2 + 48*{1} - 36*{0}*{1} + 27*{1}**2))",
        2,
        [(0, -1)],
    ),
    Textbook(
        "Styblinski-Tang",
        " + ".join(f"({x}**4 - 16*{x}**2 + 5*{x})/2" for x in ["{0}", "{1}", "{2}"]),
        5,
        [(-2.903534,) * 3],
    ),
    Textbook("Rastrigin", "20 + {0}**2 + {1}**2 - 10*cos(2*pi*{0}) - 10*cos(2*pi*{1})", 5.12, [(0, 0)]),
    Textbook("Griewank", "1 + ({0}**2 + {1}**2)/4000 - cos({0})*cos({1}/sqrt(2))", 600, [(0, 0)]),
]

DECAY = fit("a*exp(-b*t) + c", 100, a=(5, 0, 100), b=(0.7, 0, 10), c=(1, -10, 10))
SINE = fit("a*sin(w*t + p)", 200, a=(2, 0, 10), w=(7.3, 0, 30), p=(1, -3.14, 3.14))
TWO_PEAKS = fit(
    "a*exp(-((t - m)/s)**2) + b*exp(-((t - n)/r)**2)",
    200,
    equal_fits=2,
    a=(3, 0, 10),
    m=(4, 0, 10),
    s=(0.8, 0.05, 5),
    b=(2, 0, 10),
    n=(6, 0, 10),
    r=(0.5, 0.05, 5),
)
RINGING = fit("a*exp(-b*t)*cos(w*t)", 10_000, a=(3, 0, 10), b=(0.3, 0, 5), w=(4, 0, 20))

PROBLEMS = [
    Problem("single", "stalagmite", 400, to_target(builtin("stalagmite"), OPTIMA["stalagmite"] - NEAR)),
    Problem("single", "rotated Rastrigin 20", 150, rotated(RASTRIGIN, 20, 5.12, NEAR)),
    Problem("single", "rotated Ackley 30", 150, rotated(ACKLEY, 30, 32.768, NEAR)),
    Problem("single", "rotated Rosenbrock 20", 150, rotated(ROSENBROCK, 20, 5, NEAR)),
    Problem("single", "Schwefel 20", 150, to_target(builtin("schwefel", 20), NEAR)),
    Problem("tied", "bumpy", 300, tied(builtin("bumpy"), OPTIMA["bumpy"], 2)),
    Problem("tied", "Himmelblau", 300, tied(builtin("himmelblau"), 0, 4)),
    Problem("tied", "Shubert 2", 150, tied(builtin("shubert"), -186.7309088310239, 18)),
    Problem("tied", "Shubert 3", 80, tied(builtin("shubert", 3), -2709.09350557282, 81)),
    Problem("tied", "Vincent 2", 150, tied(builtin("vincent"), 1, 36)),
    Problem("tied", "kinked Himmelblau", 150, tied(boxed(KINKED, 2, 6), 0, 4)),
    Problem("tied", "roots of two cubics", 150, tied(boxed(CUBICS, 2, 100), 0, 9)),
    Problem("constrained", "30 plants", 6, to_target(PLANTS, 175 * (1 + NEAR))),
    Problem("constrained", "Keane 20", 150, to_target(bundled("keane"), 0.8036191041 * (1 - NEAR))),
    Problem("constrained", "welded beam", 300, to_target(bundled("welded-beam"), 1.724852308 * (1 + NEAR))),
    Problem("constrained", "spring", 300, to_target(bundled("spring"), 0.01266523279 * (1 + NEAR))),
    Problem("constrained", "pressure vessel", 300, to_target(bundled("pressure-vessel"), 6059.714335 * (1 + NEAR))),
    Problem("constrained", "gear train", 150, to_target(bundled("gear-train"), 2.70085715e-12 * (1 + NEAR))),
    *(Problem("loose", f"loose {function.name}", 150, loose(function)) for function in TEXTBOOK),
    *(Problem("loose-programs", f"loose {f.name} program", 60, loose(f, as_program=True)) for f in TEXTBOOK),
    Problem("fits", "decay", 150, DECAY),
    Problem("fits", "two peaks", 80, TWO_PEAKS),
    Problem("fits", "sine", 150, SINE),
    Problem("fits", "ringing, 10000 rows", 60, RINGING),
    # The budgets are short of what solves a problem, so that a figure can move both ways.
    Problem("programs", "CEC 6 Shubert 2", 60, niching(6, 2_000)),
    Problem("programs", "CEC 7 Vincent 2", 60, niching(7, 2_000)),
    Problem("programs", "CEC 12 composition 2", 60, niching(12, 5_000)),
    Problem("programs", "CEC 14 composition 3", 60, niching(14, 10_000)),
    Problem("programs", "BBOB 7 step ellipsoid", 60, targets(7, 5, 5_000)),
    Problem("programs", "BBOB 10 ellipsoid", 60, targets(10, 10, 3_000)),
    Problem("programs", "BBOB 15 Rastrigin", 60, targets(15, 5, 5_000)),
    Problem("programs", "BBOB 17 Schaffer", 60, targets(17, 5, 5_000)),
    Problem("programs", "BBOB 21 Gallagher", 60, targets(21, 10, 3_000)),
    Problem("paper", "twins", 150, twins),
]
