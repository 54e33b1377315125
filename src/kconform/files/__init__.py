"""Files as people have them: told apart by content, and refused with a reason."""
