"""Arguments in, results out. Nothing heavy is imported until a command runs."""
