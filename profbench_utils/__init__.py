"""Reproduce ProfBench, and evaluate judges and reports on your own rubrics. See docs/code.md."""

from typing import Any

# Imported on first use, so that the command line starts without pandas.
_HOMES = {
    "errors": ["InputError"],
    "readers.loading": ["load", "init", "add"],
    "api": ["score", "compare", "allocate", "route"],
    "models": ["judge", "generate", "sweep", "evaluate"],
    "display": ["tables", "plot", "findings", "audit"],
    "display.gallery": ["Gallery"],
    "display.parameters": ["parameters"],
    "display.explorer": ["Explorer"],
}
__all__ = [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(__import__(f"{__name__}.{home}", fromlist=[name]), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
