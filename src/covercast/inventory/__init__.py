"""From predictive distributions to orders."""
