Span = tuple[int, int]


def free_slots(day: Span, booked: list[Span], least: int) -> list[Span]:
    """Returns, in order, the gaps in the day that last at least `least` minutes.

    A span includes its start and not its end. Bookings come in any order, may
    overlap, and may reach beyond the day. An empty booking takes no time, and
    splits no gap. No gap is empty. The list of bookings is not changed.
    """
    raise NotImplementedError
