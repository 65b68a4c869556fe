"""From what is normal to the limits that a value is held against."""
