"""A self-contained HTML report for checking results by eye."""

from pagemill.review.report import DEFAULT_KEY, Review, write_review

__all__ = ["DEFAULT_KEY", "Review", "write_review"]
