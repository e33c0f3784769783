"""Hydra's config groups, which bench/plan/shipped.py composes."""
