"""Reads users' tables, and writes files without harming theirs."""
