"""Plans and measurements -> rows, tuning's winners, verdicts, health, and what is due. It never imports torch."""
