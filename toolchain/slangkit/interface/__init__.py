"""What a host must know to launch an artifact: its types, its places, and how to pack them."""
