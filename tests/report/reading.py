"""Reports, read back as their readers' programs would."""

import html
import re

from markdown_it import MarkdownIt

from bench.report import publish


def rendered(markdown):
    return MarkdownIt("commonmark").enable("table").render(markdown)


def tables(page):
    """Each table of a page, as a list of {heading: text}. Bold text stands between stars."""

    def cells(row):
        found = re.findall(r"<t[hd]\b[^>]*>(.*?)</t[hd]>", row, re.S)
        return [
            html.unescape(re.sub("<.*?>", "", re.sub("</?(strong|b)>", "**", c))).replace("\xa0", " ") for c in found
        ]

    grids = (
        map(cells, re.findall("<tr>.*?</tr>", table, re.S)) for table in re.findall("<table.*?</table>", page, re.S)
    )
    return [[dict(zip(header, row, strict=True)) for row in rows] for header, *rows in grids]


def table(folder, title):
    """The first Markdown table under that heading."""
    return tables(rendered(publish.report(folder, "md").split(f"# {title}\n")[1]))[0]


def by_first(rows):
    return {next(iter(row.values())): row for row in rows}


def prose(folder):
    return html.unescape(re.sub("<.*?>", "", rendered(publish.report(folder, "md"))))
