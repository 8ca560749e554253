"""Forests that combine several models, or weight their trees."""
