"""How well intervals and distributions did."""
