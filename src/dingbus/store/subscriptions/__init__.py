"""Subscriptions, the routes that take them, and when each event was first seen."""
