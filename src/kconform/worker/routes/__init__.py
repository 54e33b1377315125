"""The routes' drivers. Each step is a plain function that calls a toolchain as its docs say."""
