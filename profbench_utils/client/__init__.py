"""The wire to a model, the cache of its replies, and their cost. The only package that imports the openai SDK."""
