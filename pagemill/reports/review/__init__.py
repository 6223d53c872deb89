"""A self-contained HTML report for checking results by eye."""

from pagemill.reports.review.report import write_review

__all__ = ["write_review"]
