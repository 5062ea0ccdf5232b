"""A GitHub that is made from its OpenAPI description: it checks each request, and answers with the examples."""

import hashlib
import json
import os
import re
from functools import cache
from pathlib import Path

from aiohttp import web

from outside.serving import serving

OCTOKIT = Path(os.environ.get("SAGENT_TEST_OCTOKIT", Path(__file__).parents[2] / ".venv/node_modules/@octokit"))
_TYPES = {"string": str, "integer": int, "boolean": bool}


@cache
def description():
    return json.loads((OCTOKIT / "openapi/generated/api.github.com.json").read_bytes())


def webhook_examples(*events):
    index = json.loads((OCTOKIT / "webhooks-examples/api.github.com/index.json").read_bytes())
    return [example for event in index if event["name"] in events for example in event["examples"]]


def resolved(node):
    for name in node["$ref"].split("/")[1:] if "$ref" in node else ():
        node = (description() if name == "components" else node)[name]
    return node


class GitHub:
    token = "ghp_" + "a1" * 18

    def __init__(self):
        self.calls, self.violations = [], []
        self.answers = {}  # by operation: a function from its example to a response, or to other content

    def __enter__(self):
        app = web.Application()
        app.router.add_route("*", "/api/v3{path:.*}", self._serve)
        app.router.add_get("/elsewhere", self._serve_log)
        self._server = serving(app)
        self.url, _ = self._server.__enter__()
        return self

    def __exit__(self, *error):
        self._server.__exit__(*error)

    async def _serve_log(self, request):
        self.violations += ["the token followed a redirect"] * ("Authorization" in request.headers)
        return web.Response(text="2027-01-02T10:00:00.1234567Z E: boom\n")

    async def _serve(self, request):
        operation = self._operation(request)
        self._check(operation, request, await request.json() if request.can_read_body else {})
        status, response = next(iter(sorted(operation["responses"].items())))
        media = resolved(response).get("content", {}).get("application/json", {})
        example = resolved(next(iter(media.get("examples", {"": {}}).values()))).get("value")
        example = resolved(example)["value"] if "$ref" in (example or ()) else example
        answer = self.answers.get(operation["operationId"], lambda same, _: same)(example, request)
        if not isinstance(answer, web.Response):
            tag = f'"{hashlib.sha256(json.dumps(answer).encode()).hexdigest()}"'
            is_known = request.headers.get("If-None-Match") == tag
            answer = web.Response(status=304) if is_known else web.json_response(answer, status=int(status))
            answer.headers["ETag"] = tag
        self.calls.append((operation["operationId"], answer.status))
        return answer

    def _operation(self, request):
        """Of the paths that fit, the one with the fewest parameters."""
        for template in sorted(description()["paths"], key=lambda template: template.count("{")):
            pattern = re.sub(r"{\w+}", "[^/]+", template.replace("{branch}", ".+"))
            if re.fullmatch(pattern, request.match_info["path"]):
                return description()["paths"][template][request.method.lower()]
        self.violations.append(f"there is no {request.path}")
        raise web.HTTPNotFound

    def _check(self, operation, request, body):
        known = {p["name"]: p["schema"] for p in map(resolved, operation.get("parameters", ())) if p["in"] == "query"}
        shape = operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
        wrong = [f"no {name}" for name in shape.get("required", ()) if name not in body]
        for given, schemas in ((request.query, known), (body, shape.get("properties", {}))):
            for name, value in given.items():
                schema = schemas.get(name)
                is_typed = schema and (given is not body or isinstance(value, _TYPES.get(schema.get("type"), str)))
                wrong += [f"{name}={value}"] * (not is_typed or value not in schema.get("enum", [value]))
        wrong += ["no token"] * (request.headers.get("Authorization") != f"token {self.token}")
        wrong += ["no version"] * ("X-GitHub-Api-Version" not in request.headers)
        self.violations += [f"{operation['operationId']}: {each}" for each in wrong]
