"""The lowerings of StableHLO ops, by family, and of the same ops as LiteRT and TensorFlow spell them."""
