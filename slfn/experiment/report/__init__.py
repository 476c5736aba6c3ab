"""Tables and plots from the results of a sweep."""
