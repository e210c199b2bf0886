"""Read stories from files and folders, with a module for each format."""
