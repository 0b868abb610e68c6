"""A series and a population, as the engines see them."""
