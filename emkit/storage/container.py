"""The file: a line that names the format, a checksum, a line of JSON, and the arrays' bytes."""

import hashlib
import json
import os
import re
import shutil
import uuid
from pathlib import Path
from typing import Any

from emkit.errors import DataError

VERSION = 1
FIRST_LINE = re.compile(rb"emkit fit (\d{1,9})\n")
SECOND_LINE = re.compile(rb"(\d{1,19}) ([0-9a-f]{64})\n")
MOST_JSON = 64 << 20  # bytes; parsed, it can take twenty times as much memory


def write(path: Any, header: Any, blob: bytes) -> None:
    """Replace the file at `path` in one move, so that a crash leaves the old one or the new."""
    text = json.dumps(header, separators=(",", ":"), allow_nan=False).encode()
    if len(text) > MOST_JSON:
        raise ValueError("This fit is too large to save. Fit it without trace_params.")
    body = text + b"\n" + blob
    lead = f"emkit fit {VERSION}\n{len(body)} {hashlib.sha256(body).hexdigest()}\n".encode()
    target = Path(os.path.realpath(os.fsdecode(path)))
    if target.exists() and not target.is_file():
        raise OSError(f"{target} is not a plain file, so a fit cannot take its place.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {target.parent} to save into.")
    draft = target.with_name(f".emkit-{uuid.uuid4().hex}")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.writelines([lead, body])
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read(path: Any) -> tuple[Any, memoryview]:
    """The header and the arrays' bytes. Nothing is allocated on the file's own say."""
    with open(os.fspath(path), "rb") as file:
        first = FIRST_LINE.fullmatch(line := file.readline(32))
        if not first and not b"emkit fit ".startswith(line.rstrip(b"0123456789")):
            raise DataError(f"{path} is not a file that emkit.save wrote.")
        if first and int(first[1]) > VERSION:
            raise DataError(
                f"{path} has format version {int(first[1])}, which is newer than this emkit's "
                f"{VERSION}. Upgrade emkit."
            )
        second = SECOND_LINE.fullmatch(file.readline(96))
        if not first or not second or int(first[1]) < 1:
            raise damaged(path, "its first lines are incomplete")
        size = os.fstat(file.fileno()).st_size - file.tell()
        if size != int(second[1]):
            raise damaged(path, f"it declares {int(second[1])} bytes, but holds {size}")
        body = file.read()
    if hashlib.sha256(body).hexdigest().encode() != second[2]:
        raise damaged(path, "its checksum is wrong")
    end = body.find(b"\n", 0, MOST_JSON + 1)
    try:
        header = json.loads(body[: max(end, 0)])
    except ValueError, RecursionError:
        raise damaged(path, "its header cannot be read") from None
    return header, memoryview(body)[end + 1 :]


def damaged(path: Any, finding: str) -> DataError:
    return DataError(f"{path} is truncated or damaged: {finding}. Copy or save it again.")
