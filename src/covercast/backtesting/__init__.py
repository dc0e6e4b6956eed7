"""Choose origins, forecast from them, and hold the results by series, origin and step."""
