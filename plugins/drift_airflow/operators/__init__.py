"""One thin operator for each step, and two that run after them however they ended."""
