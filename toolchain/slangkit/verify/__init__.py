"""Cases, inputs, references and the one comparison."""
