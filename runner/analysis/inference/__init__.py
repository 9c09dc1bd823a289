"""The Bayesian model: which conditions explain a table of outcomes."""
