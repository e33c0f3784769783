"""Content as Markdown, LaTeX, a page or a terminal's screen. Users' text is escaped here, and nowhere else."""
