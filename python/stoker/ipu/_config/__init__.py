"""The IPU's options and flags, translated into Stoker's."""
