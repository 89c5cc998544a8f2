"""Keeps schemathesis within the test's own folder, and from taking away the host's model and peer."""

import os
from pathlib import Path

import schemathesis

CONFIG = Path(os.environ["HANSA_HOME"], "hansa.json5").read_text()


@schemathesis.hook
def before_call(context, case, kwargs):
    body = case.body if isinstance(case.body, dict) else {}
    if case.path == "/api/skills" and isinstance(body.get("source"), str):
        body["source"] = "workspace/" + body["source"].replace("..", "").replace(":", "")
    if case.path == "/api/roster" and isinstance(body.get("peer"), str):
        body["peer"] = "~" + body["peer"]
    if case.path == "/api/models" and isinstance((case.query or {}).get("name"), str):
        case.query["name"] = "~" + case.query["name"]
    if case.path in ("/api/config/file", "/api/me/settings") and isinstance(body.get("text"), str):
        body["text"] = CONFIG + body["text"]
    if case.path == "/api/schedules" and isinstance(body.get("job"), dict):
        for job in filter(lambda job: isinstance(job, dict), body["job"].values()):
            for key in ("file", "folder"):
                if isinstance(job.get(key), str):
                    job[key] = "workspace/" + job[key].replace("..", "")
