"""Records -> statistics, verdicts, tables and figures. Nothing here imports torch."""
