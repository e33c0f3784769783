"""What a report says, as plain text in sentences and tables. The formats escape it."""
