"""The functions at the top level of `stoker.ops`, by family."""
