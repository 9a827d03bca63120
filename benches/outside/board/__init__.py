"""The parts of the scoreboard. To add a problem, append it to the list in `problems.py`."""
