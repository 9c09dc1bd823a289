"""Markdown as GitHub's own parser reads it."""

import cmarkgfm
from bs4 import BeautifulSoup
from cmarkgfm.cmark import Options

from runner.report.formats import render


def parse(markdown):
    # GitHub keeps raw HTML and filters it afterwards, so the parser must not hide it from us.
    options = Options.CMARK_OPT_UNSAFE | Options.CMARK_OPT_FOOTNOTES
    return BeautifulSoup(cmarkgfm.github_flavored_markdown_to_html(markdown, options), "html.parser")


def rendered(report):
    return parse(render(report, "md"))


def grid_of(report):
    rows = rendered(report).table.find_all("tr")
    return [[entry.get_text() for entry in row.find_all(["th", "td"])] for row in rows]


def text_of(report):
    return rendered(report).get_text()


def commands_of(report):
    blocks = rendered(report).select("pre[lang=sh], code.language-sh")
    return [line for block in blocks for line in block.get_text().splitlines()]


def text_outside_code(page):
    """Where GitHub looks for mentions and references."""
    return "\n".join(text for text in page.find_all(string=True) if not text.find_parent(["code", "pre"]))
