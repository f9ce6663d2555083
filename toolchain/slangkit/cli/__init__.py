"""The command lines: parse, call the library, print."""
