"""Reads the interfaces, routes and listeners. It sends nothing."""

from kit import Json, show
from net_tables import look


def run(given: Json) -> Json:
    show(given)
    return look()
