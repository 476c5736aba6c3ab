"""From the command line's words to checked jobs."""
