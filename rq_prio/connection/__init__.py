"""Reaching Redis: URLs, the local server and the drivers."""
