"""Which encoding some bytes are in, for data files and the configuration alike."""

UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# With any other code page to choose from, words such as "Köln" and "café" are taken for that one.
CODE_PAGES = ("cp1252",)


def encoding_of(sample: bytes, among: tuple[str, ...] = UNICODE + CODE_PAGES) -> str:
    """The sample may end anywhere. What is not text is left for its reader to refuse, as UTF-8.

    >>> encoding_of("São Tomé".encode()), encoding_of("São Tomé".encode("cp1252"))
    ('utf-8', 'cp1252')
    """
    import chardet  # most data files are ASCII, and never ask

    found = chardet.detect(sample, include_encodings=among, no_match_encoding="utf-8", compat_names=False)
    return found["encoding"] or "utf-8"
