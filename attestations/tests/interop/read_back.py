"""Reads a file with a parser that is not ours, and prints what that parser saw as JSON."""

import json
import sys
from pathlib import Path


def schema(schema_file: str, statement_file: str) -> list[str]:
    """The places at which a statement does not match the schema."""
    from jsonschema import Draft202012Validator

    rules = json.loads(Path(schema_file).read_bytes())
    Draft202012Validator.check_schema(rules)
    errors = Draft202012Validator(rules).iter_errors(json.loads(Path(statement_file).read_bytes()))
    return [error.json_path for error in errors]


def junit(file: str) -> dict[str, object]:
    """The totals, and the kind and message of each case that did not pass."""
    from junitparser import JUnitXml

    report = JUnitXml.fromfile(file)
    cases = [case for suite in report for case in suite]
    return {
        "totals": [len(cases), report.tests, report.failures, report.errors],
        "results": {c.name: [type(r).__name__, r.message] for c in cases for r in c.result},
    }


def sarif(file: str) -> dict[str, list[str]]:
    """The level, file and message of each result, by rule."""
    from sarif.loader import load_sarif_file

    log = load_sarif_file(file)
    records = log.get_records()
    assert all(log.get_rules_by_id(record["Code"]) for record in records)
    return {r["Code"]: [r["Severity"], r["Location"], r["Description"]] for r in records}


def markdown(file: str) -> dict[str, object]:
    """The kinds of token, the raw HTML, and the text of each table row."""
    from markdown_it import MarkdownIt

    blocks = MarkdownIt("gfm-like").parse(Path(file).read_text(encoding="utf-8"))
    tokens = blocks + [child for block in blocks for child in block.children or []]
    rows: list[list[str]] = []
    for before, block in zip(blocks, blocks[1:]):
        if block.type == "tr_open":
            rows.append([])
        elif before.type in ("th_open", "td_open"):
            rows[-1].append("".join(child.content for child in block.children or []))
    return {
        "kinds": sorted({token.type for token in tokens}),
        "html": [token.content.strip() for token in tokens if token.type.startswith("html")],
        "rows": rows,
        "prose": " ".join(token.content for token in tokens if token.type == "text"),
    }


READERS = {"schema": schema, "junit": junit, "sarif": sarif, "markdown": markdown}
print(json.dumps(READERS[sys.argv[1]](*sys.argv[2:])))
