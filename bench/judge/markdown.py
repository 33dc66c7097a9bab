"""Tables for the page."""


def table(headings, rows):
    """The first column is text, and the others are set to the right."""
    rule = ["---", *["--:"] * (len(headings) - 1)]
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in (headings, rule, *rows))
