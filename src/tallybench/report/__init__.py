"""A run's summary as people read it: in the terminal, as a page, and as DVC plots."""
