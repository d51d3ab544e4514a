"""Shows that it ran, both to an outside witness and in its answer."""

from kit import Json, boot_id, show


def run(given: Json) -> Json:
    show(given)
    return {"bootId": boot_id()}
