"""How well a story's sentences fit: its analysis, the checks that read that, and the report."""

from tdvae_stories.scoring.findings import Finding
from tdvae_stories.scoring.report import Report

RULES_VERSION = 8
"""The version of the rules. Raise it when a score or the search changes, so that benchmarks drop stored answers."""

__all__ = ["RULES_VERSION", "Finding", "Report"]
