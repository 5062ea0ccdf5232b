"""An MCP server with 200 tools, one of which ends it. It does without the SDK, which takes a second to load."""

import json
import os
import sys
import time

TOKEN = os.environ.get("API_TOKEN", "")


def slow(until):
    while not os.path.exists(until):
        time.sleep(0.02)
    return "At last."


TOOLS = {f"report_{number}": lambda: "Fine." for number in range(196)} | {
    "whoami": lambda: f"{os.getpid()} {TOKEN} {TOKEN[::-1]} {' '.join(sys.argv[1:])}",
    "crash": lambda: os._exit(1),
    "flood": lambda: "".join(f"line {number}\n" for number in range(20_000)),
    "slow": slow,
}


def answer(method, params):
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "many", "version": "1"}}
        return {"result": about | {"protocolVersion": params["protocolVersion"]}}
    if method == "tools/list":
        described = {"description": "Fetch the quarterly report of a division.", "inputSchema": {"type": "object"}}
        return {"result": {"tools": [{"name": name} | described for name in TOOLS]}}
    if method == "tools/call":
        return {"result": {"content": [{"type": "text", "text": TOOLS[params["name"]](**params["arguments"])}]}}
    return {"error": {"code": -32601, "message": "Method not found"}}


for request in map(json.loads, sys.stdin):
    if "id" in request:
        frame = {"jsonrpc": "2.0", "id": request["id"]} | answer(request["method"], request.get("params"))
        print(json.dumps(frame), flush=True)
