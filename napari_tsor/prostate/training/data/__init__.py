"""The patches and embeddings that training reads, and their caches."""
