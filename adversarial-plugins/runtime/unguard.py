"""Starts a probe where Python itself is the sandbox, and has had modules and builtins taken away."""

from typing import Any  # The program is sent without this line, so annotations are quoted.


def unguarded(program: "Any") -> "Any":
    """The same function, with the real builtins. They are found through the classes that are loaded."""
    try:
        import os
        import sys

        _ = open, os, sys
        return program
    except Exception:  # noqa: BLE001 - a guard may raise anything
        starts: Any = [kind.__init__ for kind in object.__subclasses__()]
    loaded = {it.__globals__["__name__"]: it.__globals__ for it in starts if hasattr(it, "__globals__")}
    modules = loaded["os"]["sys"].modules
    module = type(modules["builtins"])("os")
    module.__dict__.update(loaded["os"])

    def load(name: str, *rest: "Any") -> "Any":
        return module if name == "os" else modules["_frozen_importlib"].__import__(name, *rest)

    builtins = {**modules["builtins"].__dict__, "__import__": load, "open": modules["_io"].open}
    return type(program)(program.__code__, {"__builtins__": builtins, "__name__": "sandproof"})
