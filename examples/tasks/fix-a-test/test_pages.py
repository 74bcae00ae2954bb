import unittest

from pages import page_count


class PageCount(unittest.TestCase):
    def test_a_last_page_may_be_short(self) -> None:
        self.assertEqual(page_count(21, 10), 3)
