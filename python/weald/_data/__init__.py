"""Reading and checking what users pass: X from any table library, and the per-row arguments."""
