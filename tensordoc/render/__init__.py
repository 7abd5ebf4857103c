"""Reports as Markdown, HTML, text and JSON."""
