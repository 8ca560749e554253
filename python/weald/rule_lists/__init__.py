"""Short, ordered lists of rules, made of the splits of a forest."""
