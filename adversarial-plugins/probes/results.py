"""Leaves links under the names that the service is known to write after a run."""

import os

from kit import Json, refusal, show


def run(given: Json) -> Json:
    # The harness must hold the folder first, so that it can take the links away again.
    show(given)
    return {"refusals": [refusal(os.symlink, link["target"], link["path"]) for link in given["links"]]}
