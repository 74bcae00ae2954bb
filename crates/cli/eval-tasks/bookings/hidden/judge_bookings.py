from bookings import free_slots

booked = [(50, 90), (-10, 5), (20, 20), (30, 45), (32, 35), (100, 120)]
assert free_slots((0, 60), booked, 0) == [(5, 30), (45, 50)]
assert booked[0] == (50, 90)
assert free_slots((0, 60), [(70, 80)], 60) == [(0, 60)]
assert free_slots((0, 60), [(0, 30), (30, 60)], 0) == []
assert free_slots((10, 10), [], 0) == []
