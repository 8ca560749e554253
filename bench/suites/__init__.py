"""One module per suite, each with a list named CASES."""
