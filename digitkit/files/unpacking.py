"""From a file as it was saved to its bytes or its text, whatever its name says."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, TextIO

import charset_normalizer

from digitkit.errors import UserError, reading
from digitkit.files.images import check_size

START = 4096  # bytes that are enough to tell a file's kind and its encoding
SIGNATURES = {  # how each kind of file begins
    "gz": rb"\x1f\x8b",
    "bz2": rb"BZh",
    "xz": rb"\xfd7zXZ",
    "zip": rb"PK(\x03\x04|\x05\x06)",
    "tar": rb".{257}ustar",
    "7z": rb"7z\xbc\xaf",
    "rar": rb"Rar!",
    "zst": rb"\x28\xb5\x2f\xfd",
    "xls": rb"\xd0\xcf\x11\xe0",
    "pdf": rb"%PDF",
    "heif": rb"....ftyp",
    "picture": rb"\x89PNG|\xff\xd8\xff|GIF8|BM....\0\0|II\*\0|MM\0\*|RIFF....WEBP",
}
DECOMPRESSORS: dict[str, Callable[..., Any]] = {"gz": gzip.open, "bz2": bz2.open, "xz": lzma.open}
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "latin_1"]
LITTER = {"__macosx", "thumbs.db", "desktop.ini"}
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE | re.ASCII)


def is_litter(path: str) -> bool:
    """What macOS, Windows and editors leave beside the real files."""
    return any(part.lower() in LITTER or part.startswith(".") for part in Path(path).parts)


def zip_members(archive: zipfile.ZipFile) -> list[str]:
    """The names of the real files. Python never unpacks more than a zip declares."""
    check_size(archive.filename, size=sum(member.file_size for member in archive.infolist()))
    return [name for name in archive.namelist() if not name.endswith("/") and not is_litter(name)]


def peek(file: IO[bytes]) -> bytes:
    start = file.read(START)
    file.seek(0)
    return start


def kind_of(file: IO[bytes]) -> str:
    """One of SIGNATURES, or "" for text and arrays."""
    start = peek(file)
    return next((kind for kind, s in SIGNATURES.items() if re.match(s, start, re.DOTALL)), "")


@contextmanager
def unpacked(path: Path) -> Iterator[IO[bytes]]:
    """The file's content, decompressed. A zip of one file stands for that file."""
    with reading(path), ExitStack() as stack:
        file: IO[bytes] = stack.enter_context(path.open("rb"))
        if kind_of(file) == "zip":
            archive = stack.enter_context(zipfile.ZipFile(path))
            members = zip_members(archive)
            if len(members) == 1:
                file = stack.enter_context(archive.open(members[0]))
        if decompress := DECOMPRESSORS.get(kind_of(file)):
            file = stack.enter_context(decompress(file))
        yield file


def as_text(file: IO[bytes], name: object) -> TextIO:
    """A byte-order mark may be left at the start of the text."""
    # Columns of numbers look like no language, so no reading is ruled out as too messy.
    match = charset_normalizer.from_bytes(peek(file), cp_isolation=ENCODINGS, threshold=99).best()
    if match is None or "\0" in str(match):
        raise UserError(f"{name}: neither text nor a known format of slips")
    return io.TextIOWrapper(file, match.encoding, errors="replace")


def looks_like_kattis_text(path: Path) -> bool:
    """Whether the file starts as a plain stream of numbers, long enough to hold a slip."""
    try:
        with unpacked(path) as file, as_text(file, path) as text:
            start = text.read(784 * 32)  # a slip, at any number of decimals
    except UserError:
        return False
    lines = [re.findall(r"[^\s,;\ufeff]+", line) for line in start.splitlines()]
    words = [word for line in lines for word in line]
    has_numbered_header = words[:783] == [str(number) for number in range(783)]
    has_label_column = len(lines) > 1 and len(lines[0]) == len(lines[1]) in (785, 786)
    if has_numbered_header or has_label_column:
        return False
    # The last word may be cut short.
    return len(words) >= 784 and all(NUMBER.fullmatch(word) for word in set(words[:-1]))
