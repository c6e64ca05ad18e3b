"""Speed and accuracy beside the peers. `make bench` runs all; `make bench ONLY=ols` one suite."""
