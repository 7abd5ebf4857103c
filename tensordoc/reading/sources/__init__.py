"""Where bytes come from: a disk, a web server, the Hub or a browser."""
