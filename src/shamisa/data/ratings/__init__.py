"""Human scores: rating tables and the public benchmarks."""
