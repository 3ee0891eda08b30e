"""How much one file, with all that is inside it, may cost to read."""

import zlib

from scout_guard.errors import InputTooLarge

MAX_FILE_BYTES = 128 * 2**20
MAX_NESTING = 4
"""How many files may be inside each other."""
MAX_PAGES = 5_000
MAX_MEMBERS = 20_000
MAX_TAGS = 5_000_000
MAX_XML_DEPTH = 512
MAX_CHARACTERS = 10_000_000

_MAX_UNPACKED = 256 * 2**20
_UNPACKED_ALLOWANCE = 8 * 2**20
_MAX_RATIO = 200


class Limit:
    def __init__(self, amount: int, unit: str) -> None:
        self.left = amount
        self._refusal = f"the file holds more than {amount:,} {unit}"

    def check(self, amount: int) -> None:
        if amount > self.left:
            raise InputTooLarge(self._refusal)

    def spend(self, amount: int) -> None:
        self.check(amount)
        self.left -= amount


class Budget:
    """Shared by a file and all that it embeds, so that many small bombs count as one large one."""

    def __init__(self, file_size: int, max_characters: int = MAX_CHARACTERS) -> None:
        Limit(MAX_FILE_BYTES, "bytes").check(file_size)
        unpacked = min(_MAX_UNPACKED, _UNPACKED_ALLOWANCE + _MAX_RATIO * file_size)
        self.unpacked = Limit(unpacked, "bytes once unpacked")
        self.pages = Limit(MAX_PAGES, "pages")
        self.members = Limit(MAX_MEMBERS, "parts")
        self.tags = Limit(MAX_TAGS, "XML tags")
        self.characters = Limit(max_characters, "characters")

    def inflate(self, data: bytes | memoryview) -> bytes:
        """Unpack a zlib stream, or as much as there is of one that was cut short."""
        unpacked = zlib.decompressobj().decompress(data, self.unpacked.left + 1)
        self.unpacked.spend(len(unpacked))
        return unpacked
