"""The tokens of shape text, and errors that point into it."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

from .checks import INT64_MAX, ShapeError, abridge
from .composites import NAME_PATTERN

T = TypeVar("T")

_MAX_CHARACTERS = 2**20
_INT64_DIGITS = len(str(INT64_MAX))
_EXCERPT_RADIUS = 36

# Web pages and chat programs slip byte-order marks and zero-width characters into copied text.
_BLANK = r"[\s\ufeff\u200b-\u200f\u2060]"
_TOKEN = re.compile(
    rf"""
      (?P<skipped> {_BLANK}+ | /\*.*?\*/ | //[^\r\n]* )
    | (?P<integer> -?[0-9]+ )
    | (?P<name>    {NAME_PATTERN} )
    | (?P<symbol>  <= | -> | /\* | . )
    """,
    re.VERBOSE | re.DOTALL,
)


class Token(NamedTuple):
    kind: str | None
    text: str
    start: int


class Scanner:
    """A cursor over the tokens of some text. Past the last one, tokens are empty."""

    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise TypeError(f"expected text such as 'f32[3,5]{{1,0}}', got {type(text).__name__}")
        if len(text) > _MAX_CHARACTERS:
            raise ShapeError(f"shape text is limited to 1 MB, got {len(text)} characters")
        self._text = text.removeprefix("\ufeff")
        self._tokens = self._scan()
        self.current = next(self._tokens)
        self.following = next(self._tokens)

    def _scan(self) -> Iterator[Token]:
        end = 0
        for match in _TOKEN.finditer(self._text):
            if match.lastgroup != "skipped":
                end = match.end()
                yield Token(match.lastgroup, match[0], match.start())
        while True:
            yield Token(None, "", end)

    def take(self) -> Token:
        """Move past the current token, and return it."""
        token = self.current
        self.current, self.following = self.following, next(self._tokens)
        return token

    def accept(self, text: str) -> bool:
        """Move past the current token if it is `text`."""
        found = self.current.text == text
        if found:
            self.take()
        return found

    def expect(self, text: str, description: str = "") -> None:
        """Move past the current token, which must be `text`."""
        if not self.accept(text):
            raise self.unexpected(description or f"'{text}'")

    def integer(self, description: str = "an integer") -> int:
        """Read an integer that fits 64 bits."""
        if self.current.kind != "integer":
            raise self.unexpected(description)
        text = self.current.text
        # Python converts long digit strings slowly or not at all, so they are measured first.
        digits = text.lstrip("-0") or "0"
        if len(digits) > _INT64_DIGITS or int(digits) > INT64_MAX:
            raise self.error("numbers must be less than 2^63")
        self.take()
        return -int(digits) if text.startswith("-") else int(digits)

    def items(self, read: Callable[[], T], *closers: str) -> list[T]:
        """Read items separated by commas, and stop at one of `closers`."""
        items = [] if self.current.text in closers else [read()]
        while self.accept(","):
            items.append(read())
        if self.current.text not in closers:
            raise self.unexpected(" or ".join(f"'{text}'" for text in (",", *closers)))
        return items

    def enclosed(self, opener: str, read: Callable[[], T], closer: str) -> list[T]:
        """Read a bracketed list of items."""
        self.expect(opener)
        items = self.items(read, closer)
        self.take()
        return items

    def unexpected(self, description: str) -> ShapeError:
        """The error for finding the current token instead of what `description` names."""
        special = {"": "the end of the text", "/*": "a comment that never ends"}
        found = special.get(self.current.text, f"'{abridge(self.current.text, 30)}'")
        return self.error(f"expected {description}, found {found}")

    def error(self, problem: str, token: Token | None = None) -> ShapeError:
        """An error that shows the text around `token`, by default the current one."""
        start = (token or self.current).start
        *earlier_lines, before = re.split(r"\r\n?|\n", self._text[:start])
        after = re.split(r"[\r\n]", self._text[start : start + _EXCERPT_RADIUS])[0]
        line = f"line {len(earlier_lines) + 1}, " if earlier_lines else ""
        lead = before[-_EXCERPT_RADIUS:]
        # One printable character for each of the user's keeps the caret in its column.
        excerpt = re.sub("[^ -~]", "?", re.sub(_BLANK, " ", lead + after))
        caret = " " * len(lead) + "^"
        return ShapeError(f"{line}column {len(before) + 1}: {problem}\n  {excerpt}\n  {caret}")
