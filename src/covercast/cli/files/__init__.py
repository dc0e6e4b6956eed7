"""Tables as people and spreadsheets save them: reading, typing and writing."""
