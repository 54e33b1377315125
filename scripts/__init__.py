"""Commands for maintainers. Run them from the clone's root, as `python -m scripts.NAME`."""
