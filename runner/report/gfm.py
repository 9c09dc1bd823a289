"""Text that stays text in GitHub's Markdown, escaped no more than needed to be read raw as well."""

from __future__ import annotations

import re

# GitHub looks for mentions, references, emoji and mathematics after it has parsed the Markdown, so a
# backslash does not stop them. It leaves code alone, and a code span reads better raw than backslashes.
_NEEDS_CODE = re.compile(
    r"""
      [*~$\\] | (?<![^\W_])_ | _(?![^\W_])       # emphasis, mathematics, escapes
    | <[A-Za-z/!?] | &\#?\w+;                    # HTML
    | \][(\[:] | \[[\^!]                         # links, footnotes, alerts
    | :// | www\. | mailto: | xmpp:              # automatic links
    | @\S | \#\d | \bGH-\d | :[\w+-]+:           # mentions, references, emoji
    | \b(?=\d*[a-f])(?=[a-f]*\d)[0-9a-f]{7,40}\b # commits
    """,
    re.VERBOSE | re.IGNORECASE,
)
_WORD = re.compile(r"\S+")
_SURROUNDED = re.compile(r"(\(?)(.+?)([.,:;)]*)")
_BLOCK_START = re.compile(r"^(?:[#>+=:\[-]|\d+(?=[.)](?:\s|$)))")


def prose(text: str) -> str:
    return _WORD.sub(lambda match: _word(match[0]), text)


def _word(word: str) -> str:
    if not _NEEDS_CODE.search(word):
        return word.replace("`", "\\`")
    before, core, after = _SURROUNDED.fullmatch(word).groups()  # type: ignore[union-attr]
    return before + code_span(core) + after


def code_span(text: str) -> str:
    ticks = "`" * (_longest_run(text) + 1)
    padding = " " if text.strip("` ") != text else ""
    return f"{ticks}{padding}{text}{padding}{ticks}"


def fenced(text: str, language: str) -> str:
    fence = "`" * max(3, _longest_run(text) + 1)
    return f"{fence}{language}\n{text}\n{fence}"


def at_line_start(markdown: str) -> str:
    """Keeps a line from opening a heading, a quote or a list."""
    return _BLOCK_START.sub(
        lambda match: match[0] + "\\" if match[0].isdigit() else "\\" + match[0], markdown.lstrip()
    )


def in_table(markdown: str) -> str:
    """A pipe ends a table's cell even inside a code span."""
    return markdown.replace("|", "\\|")


def _longest_run(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
