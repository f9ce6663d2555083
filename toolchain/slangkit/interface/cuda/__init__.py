"""The Interface of the CUDA that Slang writes, from the structs that it declares."""
