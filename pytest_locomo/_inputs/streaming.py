"""A list of JSON objects that is too large to hold, read one object at a time."""

import codecs
import gzip
import io
import json
import re
import tempfile
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from .._errors import SetupError
from .._files import MEGABYTE, SIZE_LIMIT, opened, parse_json, too_large, unwritable
from .._text import brief

STREAM_LIMIT = 10_000 * MEGABYTE
Span = tuple[int, int]
_SURROGATES = re.compile(rb"(?i)\\u(?:(d[89ab]..\\ud[c-f]..)|d[89a-f]..)")


class LargeList:
    """``scan`` gives each object with its span in the file, and ``read`` gives one again."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.stamp = self._stamp()
        """Changes whenever the file does."""
        self._lock = threading.Lock()
        self._copy: IO[bytes] | None = None

    def scan(self) -> Iterator[tuple[Any, Span]]:
        import ijson

        in_list = self._bytes(0, MEGABYTE).lstrip().startswith(b"[")
        found = ijson.sendable_list()
        parser = ijson.items_coro(
            found, "item" if in_list else "", multiple_values=not in_list, use_float=True
        )
        start = end = count = 0
        try:
            # ijson reports no positions. So it is fed pieces that each end at a closing brace:
            # when an object comes out, it ended where the last piece did.
            for piece in self._pieces():
                parser.send(piece)
                end += len(piece)
                if found:
                    yield from ((value, (start, end)) for value in found)
                    start, count = end, count + len(found)
                    found.clear()
                elif end - start > SIZE_LIMIT:
                    raise too_large(self.path, "a very large entry", SIZE_LIMIT)
            parser.close()
        except (ijson.JSONError, UnicodeDecodeError) as error:
            cause = "not UTF-8" if isinstance(error, UnicodeError) else str(error).splitlines()[0]
            raise SetupError(
                f"{self.path}, entry {count + 1}, before byte {end + len(piece):,}: not valid "
                f"JSON ({brief(cause, 80)}). Mend it there, or download the file again."
            ) from None

    def read(self, span: Span) -> Any:
        data = self._bytes(span[0], span[1] - span[0])
        return parse_json(data[data.index(b"{") :].decode(errors="replace"), self.path)

    def _pieces(self) -> Iterator[bytes]:
        position, rest = 0, b""
        while chunk := self._bytes(position, MEGABYTE):
            position += len(chunk)
            # ijson refuses half of a surrogate pair. An escaped "?" has the same length.
            data = _SURROGATES.sub(lambda match: match[0] if match[1] else rb"\u003f", rest + chunk)
            *whole, rest = data.split(b"}")
            for piece in whole:
                yield piece + b"}"
            if len(rest) > MEGABYTE:
                yield rest
                rest = b""
        if rest:
            yield rest

    def _bytes(self, start: int, size: int) -> bytes:
        with self._lock:
            if self._copy is None:
                if self._stamp() != self.stamp:
                    raise SetupError(f"{self.path} changed while in use. Run the command again.")
                with opened(self.path, STREAM_LIMIT) as file:
                    encoding = json.detect_encoding(file.read(4))
                    if encoding == "utf-8" and not isinstance(file, gzip.GzipFile):
                        file.seek(start)
                        return file.read(size)
                    file.seek(0)
                    self._copy = self._plain_copy(file, encoding)
            self._copy.seek(start)
            return self._copy.read(size)

    def _plain_copy(self, file: io.BufferedIOBase, encoding: str) -> IO[bytes]:
        """A temporary copy in plain UTF-8, since a gzip file cannot be read from the middle."""
        copy = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, copy.close)
        try:
            for text in codecs.iterdecode(iter(lambda: file.read(MEGABYTE), b""), encoding):
                try:
                    copy.write(text.encode())
                except OSError as error:
                    raise unwritable(Path(tempfile.gettempdir()), error) from None
                if copy.tell() > STREAM_LIMIT:
                    raise too_large(self.path, "too much in it once unpacked", STREAM_LIMIT)
        except UnicodeDecodeError:
            raise SetupError(f"{self.path} is not UTF-8 text. Save it as UTF-8.") from None
        return copy

    def _stamp(self) -> str:
        try:
            status = self.path.stat()
        except OSError as error:
            raise SetupError(f"Cannot read {self.path}: {error.strerror}. Put it back.") from None
        return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
