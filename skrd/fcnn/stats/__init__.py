"""The statistical model: noise, windows, weights, the score and the search. Knows no solver."""
