"""Which encoding some bytes are in, for data files and the configuration alike."""

import re

UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_SCRIPTS = ("cp1251", "cp1253", "cp1255", "cp1256", "cp874", "cp932", "gb18030", "cp949", "cp950")
CODE_PAGES = ("cp1252", *_SCRIPTS)


def encoding_of(sample: bytes, among: tuple[str, ...] = UNICODE + CODE_PAGES) -> str:
    """The sample may end anywhere. What is not text is left for its reader to refuse, as UTF-8.

    >>> encoding_of("São Tomé".encode()), encoding_of("São Tomé".encode("cp1252"))
    ('utf-8', 'cp1252')
    """
    import chardet  # most data files are ASCII, and never ask

    if not re.search(rb"[\x80-\xff]{3}", sample):  # or a lone accent, as in "café", would pass for Thai
        among = tuple(each for each in among if each not in _SCRIPTS)
    found = chardet.detect(sample, include_encodings=among, no_match_encoding="utf-8", compat_names=False)
    return found["encoding"] or "utf-8"
