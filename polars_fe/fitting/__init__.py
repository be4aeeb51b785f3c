"""Binding steps to columns, checking for leaks, and planning the scans of a fit."""
