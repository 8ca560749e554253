"""Further forest families beside their peers, on shared real tables."""
