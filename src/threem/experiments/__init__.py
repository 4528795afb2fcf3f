"""The paper's comparisons, as a list of runs and the tables made from them."""
