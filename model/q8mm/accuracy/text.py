"""The text on which a model is measured."""

import re
from pathlib import Path

from charset_normalizer import from_bytes

SAMPLE = Path(__file__).with_name("sample.txt")

# Among all that there are, a rare code page often fits a short text just as well.
_ENCODINGS = "utf_8 utf_16 utf_16_le utf_16_be utf_32 cp1252 cp1251 cp932 gb18030 big5 euc_kr"


def read_text(path: Path) -> str:
    """In any usual encoding, with any line endings."""
    decoded = from_bytes(path.expanduser().read_bytes(), cp_isolation=_ENCODINGS.split()).best()
    if decoded is None or "\0" in str(decoded):
        raise ValueError(f"{path} is not text in a usual encoding")
    return re.sub(r"\r\n?", "\n", str(decoded))
