"""Passes over chunks, on threads or on a cluster. No clustering mathematics."""
