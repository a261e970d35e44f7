"""One session with an MCP server, through the official SDK, for callers on any thread."""

import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

import anyio
import httpx2
from anyio.from_thread import BlockingPortal
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.types import TextContent

from pytest_locomo import SetupError

from .._common.supervisor import supervised
from . import home
from .mapping import Mapping, fill
from .replies import ToolReply

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_SECRET = re.compile(r"key|token|secret|password|auth", re.IGNORECASE)
_OUTPUT_SHOWN = 300


class McpConnection:
    def __init__(
        self, portal: BlockingPortal, mapping: Mapping, folder: Path, namespace: str, wait: float
    ) -> None:
        self._portal, self._mapping, self._wait = portal, mapping, wait
        self._home, self._log = folder / "home", folder / "output.log"
        self._log.touch()  # An error quotes it, even one from before the server was started.
        self._opened = ExitStack()
        self.is_alive = True
        try:
            session = portal.wrap_async_context_manager(self._session(namespace))
            self._client, self.description = self._opened.enter_context(session)
        except Exception as error:
            cause = _first(error)
            if isinstance(cause, SetupError):
                raise cause from None
            problem = f"no reply in {wait:g} s" if isinstance(cause, TimeoutError) else cause
            raise SetupError(self._told(f"did not start ({str(problem) or repr(cause)})")) from None

    def call(self, tool: str, arguments: dict[str, Any]) -> ToolReply:
        try:
            result = self._portal.call(self._call, tool, arguments)
        except TimeoutError:
            self.is_alive = False
            # This stops the run, or every question that is left might wait as long.
            problem = f"gave no reply to {tool} in {self._wait:g} s (see the option wait)"
            raise SetupError(self._told(problem)) from None
        except (ConnectionClosedError, SessionNotFoundError):
            self.is_alive = False
            raise ConnectionError(self._told(f"went away during {tool}")) from None
        except MCPError as error:
            return ToolReply([str(error)], is_error=True)
        texts = [block.text for block in result.content if isinstance(block, TextContent)]
        return ToolReply(texts, result.structured_content, result.is_error)

    def close(self) -> None:
        self._opened.close()

    async def _call(self, tool: str, arguments: dict[str, Any]) -> Any:
        with anyio.fail_after(self._wait):
            return await self._client.call_tool(tool, arguments)

    @asynccontextmanager
    async def _session(self, namespace: str) -> AsyncIterator[tuple[Client, dict[str, Any]]]:
        with anyio.fail_after(self._wait) as starting:
            async with AsyncExitStack() as stack:
                transport = await self._transport(stack, namespace)
                client = Client(transport, validate_tool_results=False)
                description = await _describe(await stack.enter_async_context(client))
                starting.deadline = float("inf")
                yield client, description

    async def _transport(self, stack: AsyncExitStack, namespace: str) -> Any:
        mapping = self._mapping
        if mapping.url:
            url, headers = fill([mapping.url, mapping.headers], {"ns": namespace})
            http = await stack.enter_async_context(
                httpx2.AsyncClient(headers=headers, timeout=None)
            )
            return streamable_http_client(url, http_client=http, keep_open_on_network_error=True)
        home.prepare(mapping, self._home)
        program, *arguments = supervised(home.command(mapping, self._home))
        variables = home.environment(mapping, self._home)
        server = StdioServerParameters(
            command=program, args=arguments, env=variables, cwd=self._home
        )
        return stdio_client(server, errlog=stack.enter_context(self._log.open("w")))

    def _told(self, problem: str) -> str:
        if self._mapping.url:
            return f"The MCP server at {self._mapping.url} {problem}."
        output = _COLOUR.sub("", self._log.read_text("utf-8", errors="replace"))
        for name, value in fill(self._mapping.env, {"dir": ""}).items():
            if value and _SECRET.search(name):
                output = output.replace(value, "***")
        last = " ".join(output.split())[-_OUTPUT_SHOWN:]
        return f"The MCP server {problem}. Its last output: {last or 'none'}"


async def _describe(client: Client) -> dict[str, Any]:
    pages = [await client.list_tools()]
    while pages[-1].next_cursor:
        pages.append(await client.list_tools(cursor=pages[-1].next_cursor))
    info = client.server_info
    return {
        "system": info.name if info else "unnamed",
        "version": info.version if info else "",
        "instructions": client.instructions or "",
        "tools": [tool.model_dump(mode="json") for page in pages for tool in page.tools],
    }


def _first(error: BaseException) -> BaseException:
    """The SDK's task groups wrap an error several times."""
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
