"""What scripts/gpu-check runs. Only its steps import anything outside the standard library."""
