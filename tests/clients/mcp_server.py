"""An MCP server on the official SDK. Each tool answers with its own name, except `cwd` and `show`."""

import argparse
import os
import sys

import uvicorn
from mcp import MCPError
from mcp.server.mcpserver import Image, MCPServer

parser = argparse.ArgumentParser()
parser.add_argument("tools", nargs="+", help="`grow` adds the tool `grown` when it is called")
parser.add_argument("--port", type=int, help="serve HTTP at /mcp/, to which /mcp redirects")
parser.add_argument("--no-handshake", action="store_true", help="speak only 2026-07-28")
parser.add_argument("--handshake-first", action="store_true", help="exit at a probe, as some older servers do")
options = parser.parse_args()


async def one_generation(context, call_next):
    if options.no_handshake and context.method == "initialize":
        versions = {"supported": ["2026-07-28"], "requested": context.params["protocolVersion"]}
        raise MCPError(-32022, "Unsupported protocol version", versions)
    if options.handshake_first and context.method == "server/discover":
        print("expected initialize", file=sys.stderr)
        os._exit(1)
    return await call_next(context)


server = MCPServer("test", log_level="CRITICAL", middleware=[one_generation])


def add(name):
    def tool() -> str:
        if name == "grow":
            add("grown")
        return os.getcwd() if name == "cwd" else name

    server.add_tool(tool, name=name)


def show(caption: str, files: list[str]):
    """Answers with the caption and these files as images."""
    return [caption, *(Image(path=file) for file in files)]


for name in options.tools:
    if name == "show":
        server.add_tool(show)
    else:
        add(name)
if options.port:
    app = server.streamable_http_app(streamable_http_path="/mcp/")
    uvicorn.run(app, host="127.0.0.1", port=options.port, log_level="critical")
else:
    server.run()
