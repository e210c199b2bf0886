"""How well sentences fit: those of a story, and candidates for a place in one."""

from tdvae_stories.scoring.findings import Finding
from tdvae_stories.scoring.report import Report

RULES_VERSION = 6
"""Raise it when a score's definition or the search changes, so that benchmarks do not reuse stored answers."""

__all__ = ["RULES_VERSION", "Finding", "Report"]
