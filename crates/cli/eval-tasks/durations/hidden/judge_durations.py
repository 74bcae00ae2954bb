from durations import parse_duration

for text, seconds in [(" 2d4h ", 187200), ("0.26M", 16), ("1h 30m", 5400), ("0s", 0)]:
    assert parse_duration(text) == seconds, text
for text in ["", " ", "5", "1h 2H", "1h x", "-5s", "1..5h", "about 3m"]:
    try:
        parse_duration(text)
    except ValueError:
        continue
    raise AssertionError(text)
