"""Where rows come from: one file for each format, behind the `Source` interface."""
