"""One module for each system under test. Each has `connect(db, workload)`, which yields what the workloads drive."""
