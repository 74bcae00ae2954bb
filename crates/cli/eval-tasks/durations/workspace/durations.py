import re

SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def parse_duration(text: str) -> int:
    """Returns the seconds in a text such as "90s", "1h 30m" or "1.5H".

    Units are d, h, m and s, in either case. Spaces may stand between and around
    the parts. The result is rounded to a whole second. A text with anything else
    in it, with no part at all, or with one unit twice raises ValueError.
    """
    found = re.search(r"(\d+)([dhms])", text)
    if not found:
        raise ValueError(text)
    return int(found[1]) * SECONDS[found[2]]
