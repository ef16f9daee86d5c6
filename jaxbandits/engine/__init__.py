"""One run, a batch of runs, the plan that cuts an experiment into batches, and its execution."""
