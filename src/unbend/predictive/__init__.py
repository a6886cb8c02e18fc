"""What a model says of new rows: their distribution, and how well it met the truth."""
