from durations import parse_duration

assert parse_duration("90s") == 90
assert parse_duration("1h 30m") == 5400
assert parse_duration("1.5H") == 5400
