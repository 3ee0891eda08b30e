"""An MCP server on standard input and output, whose one tool gives back its texts."""

from mcp.server import MCPServer

server = MCPServer("echo", log_level="ERROR")


@server.tool(description="Repeats some texts.", structured_output=False)
def echo(texts: list[str]) -> list[str]:
    return texts


server.run()
