#!/usr/bin/env python3
"""An ACP agent in the standard library. It does the last order that it is given in double braces."""

import json
import os
import re
import subprocess
import sys


def send(**frame):
    print(json.dumps({"jsonrpc": "2.0"} | frame), flush=True)


def update(kind, /, **fields):
    send(method="session/update", params={"sessionId": "s", "update": {"sessionUpdate": kind} | fields})


def is_permitted(call):
    options = [{"optionId": kind, "name": kind, "kind": kind} for kind in ("allow_always", "allow_once", "reject_once")]
    send(id=0, method="session/request_permission", params={"sessionId": "s", "toolCall": call, "options": options})
    return json.loads(input())["result"]["outcome"].get("optionId") == "allow_once"


def obey(prompt):
    said = ""
    for number, order in enumerate(re.findall(r"{{(.*?)}}", prompt)[-1].split(";;")):
        verb, _, rest = order.strip().partition(" ")
        call = {"toolCallId": f"{len(prompt)}-{number}", "title": order, "kind": "execute", "rawInput": {"run": rest}}
        if verb == "wait":
            update("tool_call", status="in_progress", **call)
            assert json.loads(input())["method"] == "session/cancel"
            return "cancelled"
        if verb == "die":
            sys.exit("Out of memory")
        if verb in ("run", "touch"):
            call |= {"locations": [{"path": rest}]} if verb == "touch" else {}
            update("tool_call", status="pending", **call)
            command = rest if verb == "run" else f"touch {rest}"
            output = subprocess.getoutput(command) if is_permitted(call) else "Refused."
            content = [{"type": "content", "content": {"type": "text", "text": output}}]
            update("tool_call_update", toolCallId=call["toolCallId"], status="completed", content=content)
        said += rest.replace("|", "\n") * (verb == "say")
    update("agent_message_chunk", content={"type": "text", "text": said})
    return "end_turn"


for line in iter(input, ""):
    request = json.loads(line)
    if request["method"] == "session/prompt":
        send(id=request["id"], result={"stopReason": obey(request["params"]["prompt"][0]["text"])})
    elif "id" in request:
        send(id=request["id"], result={"protocolVersion": 1, "sessionId": os.urandom(4).hex()})
