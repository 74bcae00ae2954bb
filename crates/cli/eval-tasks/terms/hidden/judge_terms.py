import json

with open("terms.json", encoding="utf-8-sig") as file:
    terms = json.load(file)
assert terms["tenant"].startswith("Specimen Foods"), terms
assert (terms["yearlyRent"], terms["noticeMonths"]) == (25200, 3), terms
assert terms["ends"] == "2028-02-29", terms
