"""From statistics to centres. NumPy only, in the frame's coordinates.

The solver never reads data. It is a generator that yields the centres at which it wants the
next pass, and is sent that pass's statistics.
"""
