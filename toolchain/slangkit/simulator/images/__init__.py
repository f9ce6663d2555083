"""Images and samplers: their memory, and the instructions that read, write and sample them."""
