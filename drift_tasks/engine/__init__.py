"""Arrays in, records out: no I/O, no clock, and seeded randomness."""
