"""Each module here adds its commands in `register(app)`, and imports what is slow only when one runs."""
