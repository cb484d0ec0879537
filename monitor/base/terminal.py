"""Users' text on a terminal stays text."""


def printable(text: str) -> str:
    r"""The text with its control characters, line breaks apart, spelt out.

    >>> printable("a\x1b[2J\nb")
    'a\\x1b[2J\nb'
    """
    return "".join(each if each.isprintable() or each == "\n" else repr(each)[1:-1] for each in text)
