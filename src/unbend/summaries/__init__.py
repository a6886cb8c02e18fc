"""Results into sentences, tables and pictures, as a `Page` that `display` can show."""
