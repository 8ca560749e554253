"""Selection of the columns that are relevant to a response."""
