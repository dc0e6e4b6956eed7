"""Spread models, which make errors comparable across series and steps."""
