"""Check a frame once, turn it into arrays and keys, and turn answers back into frames."""
