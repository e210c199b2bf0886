"""Lightning modules, corpus preparation and mixing."""
