"""Helpers for tests that run the real pooler against a real PostgreSQL. The fixtures are in conftest.py."""
