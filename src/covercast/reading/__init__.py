"""Tables as people save them, read into long frames."""
