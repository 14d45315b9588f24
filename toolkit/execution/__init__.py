"""From a model's call to its result: look up, validate, approve, run, serialize, cut."""
