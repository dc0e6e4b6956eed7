"""What moves demand in a way that is known beforehand: seasons, events, prices and promotions."""
