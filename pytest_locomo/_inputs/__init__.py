"""Reading the kinds of file that users bring: JSON, tables, folders, dates and downloads."""
