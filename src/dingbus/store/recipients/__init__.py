"""Declarations of recipients."""
