"""Subscriptions, as an ingress serves them."""
