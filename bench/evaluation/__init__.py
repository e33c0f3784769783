"""Drawing from a generator, feature extractors, and metrics. Real samples always come first."""
