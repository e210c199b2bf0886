"""Everything that is read from or kept on disk: settings, model folders, base models, and their versions."""
