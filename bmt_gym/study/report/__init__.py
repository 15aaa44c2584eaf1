"""A study's report: one self-contained HTML page, and its figures as PDF and SVG."""

from .page import Report

__all__ = ["Report"]
