"""Findings, and errors that say why a likelihood is undefined."""
