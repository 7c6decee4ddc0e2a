"""emfit beside its baselines, on synthetic data. See docs/performance.md."""
