"""Jobs: what a job file or a command line asks for, and running it."""
