"""The Slang library, its workers, lowering and validators."""
