"""Reading a table's columns, and encoding them as the numbers that a network takes.

Start with `encoding.TableEncoder`. It is fitted in four steps:

1. `profile` and `evidence` count what each column's cells look like.
2. `readings` decides each column's type and format, with `codes`, `units`, `dates` and `identifiers`.
3. `parsing` converts the text to that type, and names any cell that does not fit.
4. `statistics` learns means, cycles and categories; `rare_categories` drops those not worth storing.

`text` finds the columns of free text, whose `text_scorer` is fitted by `slfn.training.text_scores`.

The result is one object of `kinds` for each column, which the model file stores.
"""
