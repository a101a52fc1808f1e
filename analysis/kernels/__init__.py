"""Arrays in, arrays out: the statistics, with no labels, stores or files."""
