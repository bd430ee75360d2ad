"""Real deployments, and what happens when they fail."""
