"""A self-contained HTML report for checking results by eye."""

from pagemill.reports.review.report import Review, write_review

__all__ = ["Review", "write_review"]
