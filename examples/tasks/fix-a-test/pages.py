def page_count(items: int, per_page: int) -> int:
    """The number of pages that a list of items needs."""
    return items // per_page
