"""What sales say about demand: which cells are observed, unknown or at least so much, and what stands in for them."""
