"""Views of the same records: terminal, JSON, JUnit, CI annotations and HTML."""
