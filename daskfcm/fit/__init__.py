"""Wires sources, the solver and the store together."""
