"""Run a script with the tiny backbone registered."""

import runpy
import sys

import tests.support  # noqa: F401

if __name__ == "__main__":
    runpy.run_path(sys.argv.pop(1), run_name="__main__")
