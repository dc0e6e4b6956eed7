"""The saved format: its schema and migrations, one file, and a folder of files that change together."""
