"""Keeps a user's modules from hiding pagemill's own in the processes that pagemill runs.

A project often has its own `flows`, `tasks` or `db`, in the current folder or on PYTHONPATH.
The variable itself is left alone, since engines run in their own environments and may need it.

Run as a script, `python -P import_path.py MODULE ARGUMENT...` is `python -m` with a safe path.
"""

# ruff: noqa: PTH100, PTH120
# Only modules that Python has built in can be imported before the path is in order.
import os
import sys

_SCRIPT = os.path.abspath(__file__)
_ROOT = os.path.dirname(os.path.dirname(os.path.dirname(_SCRIPT)))


def python_module(module: str, *arguments: str) -> list[str]:
    """Return the command that runs one of pagemill's modules in a new process."""
    return [sys.executable, "-P", _SCRIPT, module, *arguments]


def search_pythonpath_last() -> None:
    """Move PYTHONPATH's folders behind pagemill, its dependencies and the standard library."""
    if _ROOT not in sys.path:
        sys.path.append(_ROOT)
    if variable := os.environ.get("PYTHONPATH"):
        folders = set(map(os.path.abspath, variable.split(os.pathsep))) - {_ROOT}
        sys.path.sort(key=lambda folder: folder in folders)


if __name__ == "__main__":
    search_pythonpath_last()
    import runpy

    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
