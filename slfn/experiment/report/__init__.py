"""Tables, plots and significance tests from the results of a sweep."""
