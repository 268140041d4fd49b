"""The controller: the planner and the delivery of `apply`, always on, with a Kubernetes API server for their files."""
