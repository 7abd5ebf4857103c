"""The templates of every output. The folder is a package so that it ships in the wheel."""
