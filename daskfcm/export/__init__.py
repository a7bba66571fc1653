"""A result in the formats of other tools: one file for each, behind `exporting.export`."""
