"""The wire to a model, the cache of its replies, and their cost. Only batch.py imports the openai SDK."""
