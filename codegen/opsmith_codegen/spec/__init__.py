"""Reads spec files into a frozen model that knows where each of its values was written."""
