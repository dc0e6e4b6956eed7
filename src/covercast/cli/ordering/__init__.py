"""From the order options and their tables to orders."""
