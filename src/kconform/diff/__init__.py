"""What changed between two runs. docs/comparing.md has the rules."""
