"""Equations as text: parsing, expansion into terms, and printing."""
