"""Chooses the quick profile's samples by what each one reaches in the converters."""
