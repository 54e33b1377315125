"""The mutants that are kept aside. Whoever works on the generated models must not read them."""
