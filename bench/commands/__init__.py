"""What a user calls: the command line, scoring, sampling and export."""
