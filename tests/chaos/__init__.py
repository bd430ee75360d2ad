"""The fault run: real producers and workers under seeded faults, and a checker of what they recorded."""
