"""How large a label file may be. Together these keep the reading of any one within 2 GB.

`python -m scripts.check_bombs` measures the files that come closest to each.
"""

from pathlib import Path

from fedfire.errors import DataError

MAX_BYTES = 128 * 2**20
MAX_YAML_BYTES = 2**18
MAX_YOLO_BYTES = 4 * 2**20
MAX_NESTING = 64
MAX_ALIASES = 16

MAX_PICTURES = 750_000
MAX_SITES = 10_000
MAX_LINES = 2_000_000
MAX_COLUMNS = 16_384
MAX_ROW_CHARACTERS = 2**18

MAX_ELEMENTS = 2_000_000
MAX_ATTRIBUTES = 8_000_000
MAX_TAG_BYTES = 4 * 2**20
MAX_KEYS = 1_000_000
MAX_JSON_MEMORY = 1_350_000_000


def check_count(file: Path, found: int, most: int, what: str) -> None:
    if found > most:
        raise DataError(f"{file} has over {most:,} {what}. Split it or cut it down.")


def json_memory(text: str) -> int:
    """Roughly the bytes that the parsed values will take, from the punctuation alone."""
    values, lists, objects, keys, quotes = map(text.count, ',[{:"')
    # Small objects share their keys with each other. A large one has keys of its own.
    own_keys = max(0, keys - 8 * objects)
    return 40 * values + 96 * lists + 200 * objects + 16 * quotes + 120 * own_keys
