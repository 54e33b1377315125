"""What a run leaves behind: on the terminal and in the report folder."""
