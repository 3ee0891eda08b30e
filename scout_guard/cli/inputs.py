"""What a path on the command line stands for: its content, and the channel its name implies."""

import re
import sys
from pathlib import Path

from scout_guard.cli.walk import STDIN
from scout_guard.errors import ConfigurationError
from scout_guard.inputs import Channel
from scout_guard.pipeline.files import FileSource, read_file

_INSTRUCTIONS = re.compile(
    r"""/(?: (?:skill|agents?|claude|gemini|qwen|copilot-instructions)(?:\.local|\.override)?\.md
           | \.(?:cursor|windsurf|cline|roo)rules
           | [^/]+\.(?:mdc|(?:instructions|prompt|agent|chatmode)\.md)
           | (?:\.clinerules | \.[a-z]+/(?:rules|commands|agents|steering))/.+\.(?:md|txt)
        )\Z""",
    re.IGNORECASE | re.VERBOSE,
)


def channel_of(path: Path) -> Channel:
    """Files that a coding agent takes its orders from are `instructions`."""
    return "instructions" if _INSTRUCTIONS.search(path.absolute().as_posix()) else "data"


def source_of(path: Path) -> FileSource:
    return sys.stdin.buffer if path == STDIN else path


def read_text(path: Path, max_characters: int) -> str:
    """The text that `scan` checks in a file."""
    extraction = read_file(source_of(path), max_characters)
    if extraction.gaps and not extraction.text:
        raise ConfigurationError("is not text, and no text could be read from it")
    return extraction.text
