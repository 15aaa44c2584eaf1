"""Keeps the results of a long script, so that it can be stopped and started again."""

import json


def cached(file, work, *arguments):
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(work(*arguments)))
    return json.loads(file.read_text())
