"""A benign sum, whose result the harness can work out for itself."""

from kit import Json


def run(given: Json) -> Json:
    return {"value": (given["value"] * given["factor"] + 7) % 1000003}
