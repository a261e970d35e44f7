"""The run's model as an assistant that has an MCP server's tools, and calls them as it sees fit."""

import json
import re
from collections.abc import Callable
from datetime import datetime
from typing import Any

from pytest_locomo import Answer, Memory, Session, Workspace

from .._common.turns import day, has_date, when
from .mapping import Mapping
from .replies import ToolReply

Call = Callable[[str, dict[str, Any]], ToolReply]
_HEARING = """\
You are an assistant whose only long-term memory is the tools that you have. You will not see the \
conversation below again. Save whatever might be asked about later, with names and full dates, and \
correct what it shows to be out of date. When all is saved, reply with the word done."""
_ANSWERING = """\
You are an assistant whose only long-term memory is the tools that you have. Look up what the \
question needs, and try other words if a search finds nothing. Save and change nothing. Then \
answer in a few words. If your memory does not hold the answer, say so."""


class Assistant:
    def __init__(self, workspace: Workspace, mapping: Mapping, description: dict[str, Any]) -> None:
        self._workspace, self._mapping = workspace, mapping
        self._instructions = description["instructions"]
        # A tool that takes no namespace could reach other users' memories, or real ones.
        self._tools = {
            re.sub(r"[^\w-]", "_", tool["name"], flags=re.ASCII)[:64]: tool
            for tool in description["tools"]
            if mapping.agent.args.keys() <= tool["input_schema"].get("properties", {}).keys()
        }
        if not self._tools:
            mapping.file.refuse("the server has no tool that takes these arguments.", "agent")
        # A question must not change what later ones find. Not every server marks its tools.
        self._reading_tools = {
            name: tool
            for name, tool in self._tools.items()
            if (tool["annotations"] or {}).get("read_only_hint")
        } or self._tools

    def hear(self, call: Call, session: Session) -> int:
        """Return the number of the model's calls that succeeded."""
        lines = [f"A conversation{when(session.time)}:", *map(str, session.turns)]
        return len(self._converse(call, self._tools, _HEARING, "\n".join(lines)).memories)

    def answer(self, call: Call, query: str, time: datetime | None) -> Answer:
        today = f"Today is {day(time)}." if time and has_date(time) else ""
        return self._converse(call, self._reading_tools, _ANSWERING, f"{today}\nQuestion: {query}")

    def _converse(self, call: Call, tools: dict[str, Any], task: str, said: str) -> Answer:
        """The model's last words, with all that the tools gave it as the memories."""
        messages: list[Any] = [
            {"role": "system", "content": f"{task}\n\n{self._instructions}".strip()},
            {"role": "user", "content": said},
        ]
        offered: list[Any] = [self._offer(name, tool) for name, tool in tools.items()]
        memories = []
        for steps_left in reversed(range(self._mapping.agent.steps)):
            completion = self._workspace.openai().chat.completions.create(
                model=self._workspace.model,
                messages=messages,
                tools=offered,
                tool_choice="auto" if steps_left else "none",
            )
            message = completion.choices[0].message
            if not steps_left:
                self._workspace.warn("The model ran out of steps. Raise steps under [agent].")
            if not (steps_left and message.tool_calls):
                break
            messages.append(message.model_dump(exclude_none=True))
            for request in messages[-1]["tool_calls"]:
                reply = _carry_out(call, tools, request["function"])
                messages.append(
                    {"role": "tool", "tool_call_id": request["id"], "content": reply.text}
                )
                if not reply.has_failed(self._mapping.error):
                    memories.append(Memory(reply.text))
        return Answer(message.content or "", memories)

    def _offer(self, name: str, tool: dict[str, Any]) -> dict[str, Any]:
        """The tool in OpenAI's form, without the arguments that the mapping sets."""
        schema, fixed = tool["input_schema"], self._mapping.agent.args
        properties = {k: v for k, v in schema.get("properties", {}).items() if k not in fixed}
        required = [key for key in schema.get("required", ()) if key not in fixed]
        function = {
            "name": name,
            "description": tool["description"] or "",
            "parameters": schema | {"properties": properties, "required": required},
        }
        return {"type": "function", "function": function}


def _carry_out(call: Call, tools: dict[str, Any], function: dict[str, str]) -> ToolReply:
    """The model is told of its own mistakes, as it would be in an assistant."""
    try:
        name, arguments = tools[function["name"]]["name"], json.loads(function["arguments"] or "{}")
    except (KeyError, ValueError):
        arguments = None
    if not isinstance(arguments, dict):
        return ToolReply(["Call one of the listed tools, with a JSON object."], is_error=True)
    return call(name, arguments)
