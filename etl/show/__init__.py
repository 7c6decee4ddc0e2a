"""Results for people: the terminal and the HTML report.

`emfit --help` imports this module, so nothing heavy belongs here.
"""

import re

# Control characters, line separators, lone surrogates and the overrides of writing direction.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """`text` on one line, with anything that could steer a terminal spelt out, as in \\x1b."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)
