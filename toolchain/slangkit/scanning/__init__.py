"""Find faults in kernels with no test: read the code, guess a test, and weigh what it shows."""
