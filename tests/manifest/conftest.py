"""These tests declare sources, and so use their fixtures."""

from tests.scheduler.conftest import bus, store, up  # noqa: F401
