"""One module for each family, with a list named COMPARISONS."""
