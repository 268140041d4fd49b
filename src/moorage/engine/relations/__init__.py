"""Pod affinity, anti-affinity and spread between workloads, and between them and the pods that Snapshots show.

`matching` finds the pods that each term selects, `linking` turns that into constraints, and `ordering` decides
partners in turn. A workload whose terms select only its own pods, and that nobody selects, is left as it is.
"""
