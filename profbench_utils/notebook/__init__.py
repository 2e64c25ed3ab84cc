"""What every notebook stands on: its parameters, its output folder, and running it."""
