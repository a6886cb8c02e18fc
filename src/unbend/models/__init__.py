"""What users hold: the analyses, their results and the model file."""
