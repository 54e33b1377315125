"""One check from request to result: running it, known issues, and explaining a finding."""
