"""Our own backends. Each writes one target from the SPIR-V that Slang made."""
