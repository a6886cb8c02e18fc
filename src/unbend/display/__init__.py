"""Plain descriptions (tables, curves, bands) into text, figures and HTML. Knows no model."""
