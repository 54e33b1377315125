"""The subcommands of `kconform`."""
