"""The installed wheel, as users call it."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import deepigen
import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint

BOX = [(-6, 6), (-6, 6)]


def himmelblau(x):
    return (x[0] ** 2 + x[1] - 11) ** 2 + (x[0] + x[1] ** 2 - 7) ** 2


def bowl(x):
    return (x[0] - 1) ** 2 + (x[1] + 2) ** 2


def has_children():
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return False
    return True


def test_every_optimum_is_found_and_every_call_counted():
    seen = []
    result = deepigen.minimize(lambda x: seen.append(x) or himmelblau(x), bounds=BOX, evaluations=500, seed=1)
    assert result.nfev == result["nfev"] == len(seen) == 500
    assert result.success and result.fun < 1e-12 and result.fun == himmelblau(result.x)
    assert sorted(round(o.x[0], 3) for o in result.optima if o.best) == [-3.779, -2.805, 3.0, 3.584]


def test_bounds_integers_and_arguments_are_as_in_scipy():
    result = deepigen.minimize(
        lambda x, shift: np.array([bowl(x - shift)]), Bounds([-5, -5], 5), (0.3,), integrality=[1, 0], evaluations=200
    )
    assert result.x == pytest.approx([1, -1.7], abs=1e-5)
    assert deepigen.minimize(bowl, [(None, None), (0, np.inf)], evaluations=400).x == pytest.approx([1, 0], abs=1e-5)
    assert deepigen.minimize(bowl, BOX, x0=[1, -2], target=0).nfev < 10


@pytest.mark.parametrize(
    "constraints",
    [
        {"type": "ineq", "fun": lambda x, most: most - x[0] - x[1], "args": (-2,)},
        [{"type": "eq", "fun": lambda x: x[0] + x[1] + 2}],
        NonlinearConstraint(lambda x: [x[0] + x[1], x[0]], [-np.inf, -3], [-2, 3]),
        LinearConstraint([[1, 1]], ub=-2),
        "x0 + x1 <= -2",
    ],
)
def test_constraints(constraints):
    result = deepigen.minimize(bowl, BOX, constraints=constraints, evaluations=400)
    assert result.success and result.x == pytest.approx([0.5, -2.5], abs=1e-4)


def test_undefined_values_are_failed_calls():
    result = deepigen.minimize(lambda x: float("nan") if x[0] < 0 else bowl(x), BOX, evaluations=200)
    assert result.fun < 1e-9 and result["failed_evaluations"] > 0
    assert not deepigen.minimize(lambda x: np.inf, BOX).success


def test_several_objectives_give_a_front():
    result = deepigen.minimize(lambda x: (x[0] ** 2, (x[0] - 2) ** 2), [(-5, 5)], objectives=2, evaluations=500)
    assert result.fun.shape == (len(result.front), 2) and len(result.front) > 50
    assert np.sqrt(result.fun).sum(axis=1) == pytest.approx(2, abs=1e-4)
    with pytest.raises(ValueError, match="objectives=2"):
        deepigen.minimize(lambda x: (1, 2), BOX)


def test_an_exception_reaches_the_caller_and_the_run_can_go_on(tmp_path):
    calls = []

    def fragile(x):
        calls.append(x)
        if len(calls) == 40:
            raise ZeroDivisionError
        return himmelblau(x)

    with pytest.raises(ZeroDivisionError):
        deepigen.minimize(fragile, BOX, evaluations=100, out=tmp_path / "run")
    assert not has_children()
    resumed = deepigen.minimize(fragile, BOX, evaluations=100, out=tmp_path / "run")
    assert len(calls) == 101 and resumed.fun == deepigen.minimize(himmelblau, BOX, evaluations=100).fun


def test_an_interrupt_leaves_no_process():
    endless = {"objective": {"builtin": "keane"}, "stop": {"evaluations": 1e12}}
    for call in [lambda: deepigen.run(endless), lambda: deepigen.minimize(himmelblau, BOX, evaluations=10**9)]:
        threading.Timer(0.5, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            call()
        assert not has_children()


def test_a_config_runs_from_a_dict_or_a_file(tmp_path):
    config = {"objective": {"formula": "(x^2 - 4)^2"}, "variables": [{"name": "x", "min": -5, "max": np.int64(5)}]}
    assert sorted(o.point["x"] for o in deepigen.run(config).optima) == pytest.approx([-2, 2])
    (tmp_path / "c.json").write_text(json.dumps(config, default=int))
    assert deepigen.run(tmp_path / "c.json", seed=4, out=tmp_path / "run")["seed"] == 4
    assert (tmp_path / "run" / "optima.csv").exists()


def test_bad_input_names_its_cause():
    with pytest.raises(ValueError, match=r"bounds\[1\]"):
        deepigen.minimize(bowl, [(0, 1), (3, 2)])
    with pytest.raises(deepigen.InputError, match="optima"):
        deepigen.minimize(bowl, BOX, optimma="all")


def test_it_works_in_a_notebook_whose_path_lacks_the_binary(monkeypatch):
    from jupyter_client.manager import run_kernel

    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    code = "import deepigen; assert deepigen.minimize(lambda x: x[0] ** 2, [(-1, 2)], evaluations=50).fun < 1e-9"
    with run_kernel() as kernel:
        assert kernel.execute_interactive(code, timeout=120)["content"]["status"] == "ok"


def test_the_examples_in_the_manual_work(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert examples
    subprocess.run([sys.executable, "-c", "\n".join(examples)], cwd=tmp_path, check=True)
