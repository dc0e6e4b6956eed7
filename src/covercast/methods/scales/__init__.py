"""Scale models: the centre and spread that make errors comparable across series and steps."""
