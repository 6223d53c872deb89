"""Turn a corpus into clean text with open models, and account for every page.

    outcome = pagemill.run(pagemill.JobSettings(kind="ocr", source="scans", destination="text"))

The names here are the public API, which docs/python.md describes. The subpackages are the library
that the command is built on. They are free of Prefect and SQL, and may change between releases.
"""

TYPE_CHECKING = False  # Type checkers take this as true, and it saves importing `typing`.
if TYPE_CHECKING:
    from pagemill.api import *  # noqa: F403
else:
    # Every process of pagemill imports this file, so the API is loaded only on first use.

    def __getattr__(name: str) -> object:
        from importlib import import_module
        from importlib.util import find_spec

        # `from pagemill import storage` asks here first, and must not load the API.
        if name == "__all__" or not (name.startswith("_") or find_spec(f"pagemill.{name}")):
            api = import_module("pagemill.api")
            if name in (*api.__all__, "__all__"):
                return getattr(api, name)
        raise AttributeError(f"module 'pagemill' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*globals(), *__getattr__("__all__")]
