"""A global optimizer that finds every optimum. This module talks to the `deepigen` binary, which does the search."""

from ._binary import Error, InputError
from ._minimize import minimize
from ._result import FrontPoint, Optimum, Result
from ._run import run

__all__ = ["Error", "FrontPoint", "InputError", "Optimum", "Result", "minimize", "run"]
