"""A model as a workbook, as SQL or as Python: one expression tree, and a printer for each."""
