"""A mapping is a TOML file that says how to reach an MCP server, and which tools to call.

Mappings are written by hand, so every fault in one is reported with its line.
"""

import json
import re
import tomllib
from collections.abc import Iterator
from difflib import SequenceMatcher
from hashlib import sha256
from pathlib import Path
from typing import Any, NoReturn

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, PrivateAttr, ValidationError

from pytest_locomo import SetupError

from .._common.base import read_text, required

SHIPPED = Path(__file__).with_name("servers")
_PLACEHOLDER = re.compile(r"\{((?:env\.)?[A-Za-z_]\w*)\}")
# For each step: the placeholder that it cannot do without, and the others that it may use.
_STEPS = {
    "open": ("", {"ns", "dir"}),
    "add": ("text", {"ns", "dir", "id"}),
    "ready": ("", {"ns", "dir", "id", "text"}),
    "search": ("query", {"ns", "dir", "limit"}),
    "forget": ("", {"ns", "dir"}),
}


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid")


class ToolStep(_Table):
    tool: str
    args: dict[str, Any] = {}
    ignore: re.Pattern[str] | None = None


class AddStep(ToolStep):
    line: str | None = None


class SearchStep(ToolStep):
    items: str = ""
    text: str = ""
    pattern: re.Pattern[str] | None = None


class AgentRules(_Table):
    args: dict[str, Any] = {}
    steps: int = Field(default=10, ge=2)


class Mapping(_Table):
    command: list[str] = []
    env: dict[str, str] = {}
    shared: list[str] = []
    url: str = ""
    headers: dict[str, str] = {}
    concurrency: PositiveInt = 4
    error: re.Pattern[str] | None = None
    open: ToolStep | None = None
    add: AddStep | None = None
    ready: ToolStep | None = None
    search: SearchStep | None = None
    forget: ToolStep | None = None
    agent: AgentRules = AgentRules()

    _file: "MappingFile" = PrivateAttr()

    @property
    def file(self) -> "MappingFile":
        return self._file

    @property
    def steps(self) -> dict[str, ToolStep]:
        return {name: step for name in _STEPS if (step := getattr(self, name))}

    @property
    def names_user_in_calls(self) -> bool:
        """Then one server, or one connection, serves every namespace."""
        return "ns" in placeholders(self.search.args if self.search else self.agent.args)

    @property
    def names_user_in_address(self) -> bool:
        return "ns" in placeholders([self.url, self.headers])


class MappingFile:
    def __init__(self, server: str) -> None:
        shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.toml"))}
        self.path = shipped.get(server) or Path(server).expanduser().absolute()
        if not self.path.is_file():
            raise SetupError(
                f"The option server={server} is neither a TOML file nor one of these: "
                f"{', '.join(shipped)}."
            )
        self.text = read_text(self.path)

    def place(self, *keys: object) -> str:
        """The file's name, and the line of the last of these nested keys that it holds."""
        start = 0
        for key in keys:
            written = rf"(?m)^[^#\n]*?(?<![\w{{-]){re.escape(str(key))}[\"']?\s*[=\].]"
            if found := re.compile(written).search(self.text, start):
                start = found.start()
        number = self.text.count("\n", 0, start) + 1
        return f"{self.path.name}, line {number}"

    def refuse(self, problem: str, *keys: object) -> NoReturn:
        raise SetupError(f"{self.place(*keys)}: {problem}") from None


def load(server: str) -> Mapping:
    file = MappingFile(server)
    try:
        mapping = Mapping.model_validate(tomllib.loads(file.text))
    except tomllib.TOMLDecodeError as error:
        raise SetupError(f"{file.path.name} is not valid TOML: {error}.") from None
    except ValidationError as error:
        # A misspelt key is also a missing one, and the misspelling is what to show.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        problem = (
            "a mapping has no such key" if fault["type"] == "extra_forbidden" else fault["msg"]
        )
        file.refuse(f"{'.'.join(map(str, fault['loc']))}: {problem}.", *fault["loc"])
    mapping._file = file
    _check_outline(mapping)
    _check_placeholders(mapping)
    _check_namespaces(mapping)
    return mapping


def fingerprint(mapping: Mapping) -> str:
    """It ignores comments and layout, which change no score."""
    return sha256(mapping.model_dump_json(exclude_defaults=True).encode()).hexdigest()[:12]


def placeholders(template: object) -> set[str]:
    return set(_PLACEHOLDER.findall(json.dumps(template, default=str)))


def fill(template: Any, values: dict[str, Any]) -> Any:
    """In one pass, so that braces in a user's message stay text."""

    def value(match: re.Match[str]) -> Any:
        if match[1].startswith("env."):
            return required(match[1].removeprefix("env."), "the value that the mapping asks for")
        return values[match[1]]

    if isinstance(template, dict):
        return {key: fill(each, values) for key, each in template.items()}
    if isinstance(template, list):
        return [fill(each, values) for each in template]
    if not isinstance(template, str):
        return template
    if alone := _PLACEHOLDER.fullmatch(template):
        return value(alone)  # It keeps its type, so "{limit}" is a number.
    return _PLACEHOLDER.sub(lambda match: str(value(match)), template)


def check_tools(mapping: Mapping, schemas: dict[str, dict[str, Any]]) -> None:
    """Compare each step with the server's own list of tools, given as their input schemas."""
    from jsonschema.validators import validator_for

    refuse = mapping.file.refuse
    samples = {"ns": "ns", "dir": "/dir", "id": "id", "text": "text", "query": "query", "limit": 10}
    for name, step in mapping.steps.items():
        if step.tool not in schemas:
            tools = _nearest_first(schemas, step.tool)
            refuse(f"the server has no tool {step.tool}. It has {tools}.", name, "tool")
        schema = schemas[step.tool]
        takes = f"The tool is {_signature(step.tool, schema)}."
        for argument in step.args:
            if argument not in schema.get("properties", step.args):
                refuse(f"there is no argument {argument}. {takes}", name, "args", argument)
        for fault in validator_for(schema)(schema).iter_errors(fill(step.args, samples)):
            refuse(f"{fault.message}. {takes}", name, "args", *fault.path)
    for argument in mapping.agent.args:
        if not any(argument in schema.get("properties", ()) for schema in schemas.values()):
            tools = _nearest_first(schemas, "search")
            refuse(f"no tool takes {argument}. The server has {tools}.", "agent", "args", argument)


def _signature(tool: str, schema: dict[str, Any]) -> str:
    return f"{tool}({', '.join(schema.get('properties', ()))})"


def _nearest_first(schemas: dict[str, dict[str, Any]], wanted: str) -> str:
    """The order matters because a long message is cut."""
    tools = sorted(schemas, key=lambda tool: -SequenceMatcher(None, tool, wanted).ratio())
    return ", ".join(_signature(tool, schemas[tool]) for tool in tools) or "no tools"


def _check_outline(mapping: Mapping) -> None:
    refuse = mapping.file.refuse
    if bool(mapping.command) == bool(mapping.url):
        refuse('give either command = ["program", "argument"] or url = "https://...".', "url")
    for key in ("env", "shared") if mapping.url else ("headers",):
        if getattr(mapping, key):
            refuse(f"{key} has no use with {'url' if mapping.url else 'command'}.", key)
    if bool(mapping.add) != bool(mapping.search):
        present = "add" if mapping.add else "search"
        refuse("give both [add] and [search], or neither to let a model call the tools.", present)
    if mapping.search and "agent" in mapping.model_fields_set:
        refuse("[agent] is for a mapping with no [add] and [search].", "agent")
    if mapping.search and mapping.search.pattern and mapping.search.pattern.groups != 1:
        refuse("the pattern needs one group, around a memory's text.", "search", "pattern")


def _templates(mapping: Mapping) -> Iterator[tuple[tuple[str, ...], object, str, set[str]]]:
    """Each part that may hold placeholders: its keys, itself, the one it needs, and the others."""
    yield ("command",), mapping.command, "", {"dir"}
    yield ("env",), mapping.env, "", {"dir"}
    yield ("url",), mapping.url, "", {"ns"}
    yield ("headers",), mapping.headers, "", {"ns"}
    yield ("agent", "args"), mapping.agent.args, "", {"ns", "dir"}
    for name, step in mapping.steps.items():
        yield (name, "args"), step.args, *_STEPS[name]
    if mapping.add and mapping.add.line:
        yield ("add", "line"), mapping.add.line, "text", set()


def _check_placeholders(mapping: Mapping) -> None:
    for keys, template, needed, others in _templates(mapping):
        used = {name for name in placeholders(template) if not name.startswith("env.")}
        if needed and needed not in used:
            mapping.file.refuse(f"{'.'.join(keys)} must hold {{{needed}}}.", *keys)
        for name in sorted(used - others - {needed}):
            known = ", ".join(
                f"{{{each}}}" for each in sorted({*others, needed, "env.NAME"} - {""})
            )
            mapping.file.refuse(f"{keys[0]} cannot use {{{name}}}. It can use {known}.", *keys)


def _check_namespaces(mapping: Mapping) -> None:
    refuse = mapping.file.refuse
    if mapping.names_user_in_calls:
        if mapping.names_user_in_address:
            refuse("put {ns} in the tools' arguments or in the address, and not in both.", "url")
        for name, step in mapping.steps.items():
            if "ns" not in placeholders(step.args):
                refuse(f"{name} must hold {{ns}} too, or it reaches other users.", name, "args")
    elif mapping.url and not mapping.names_user_in_address:
        refuse(
            "a remote server may hold real memories, so it must take a namespace. Put {ns} in "
            "each step's args, in the url or in a header.",
            "url",
        )
    elif mapping.url and mapping.forget and "ns" not in placeholders(mapping.forget.args):
        refuse("forget must hold {ns}, or it might remove real memories.", "forget", "args")
