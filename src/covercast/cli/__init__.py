"""The command line: files in, forecasts and orders out, with state from night to night."""
