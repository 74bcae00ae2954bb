from bookings import free_slots

assert free_slots((0, 60), [(10, 20)], 5) == [(0, 10), (20, 60)]
assert free_slots((0, 60), [(30, 50), (10, 40)], 15) == []
