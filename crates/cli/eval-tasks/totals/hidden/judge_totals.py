import csv

with open("totals.csv", encoding="utf-8-sig", newline="") as file:
    rows = list(csv.DictReader(file))
totals = [(row["customer"], float(row["total"].replace(",", ""))) for row in rows]
paid = sorted(total for total in totals if total != ("cedar", 0))
assert paid == [("alder", 1200), ("birch", 85), ("elm, fir and co", 42)], totals
